package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Cache reads a cluster many times at a low cost. It lists each kind once, and then follows it with a watch.
// Its results build the same cluster as those of Client.Objects, but have only the fields that cluster.Trim keeps.
// They share their objects with the cache, so a caller must not change one.
//
// A watch can lag, so there are two ways to read. Fresh is for deciding, and Latest is for waiting.
// Neither ever returns an older state than an earlier read did.
//
// A kind that has no running watch is listed at each read. So the right to watch is optional,
// and a read fails as a list does while the API server is away.
//
// A Cache is safe for concurrent use. It holds nothing and sends no request until the first read.
type Cache struct {
	client *Client

	// mu lets one read run at a time, and guards the fields below.
	mu sync.Mutex
	// informers has the last informer that was started for each kind.
	informers map[Kind]*informer
	// provenance is read once, when the watches start.
	provenance cluster.Provenance
}

// NewCache returns an empty cache. The caller must call Stop after its last read.
func NewCache(client *Client) *Cache {
	return &Cache{client: client, informers: map[Kind]*informer{}}
}

// Fresh returns the cluster with every change that the API server accepted before the call, whoever made it.
// It checks each kind against a list of the objects' metadata, and lists a kind whole only if its watch does not catch up.
func (c *Cache) Fresh(ctx context.Context) (*cluster.Objects, error) {
	return c.read(ctx, func(i *informer) bool { return i.watching() && i.catchUp(ctx) })
}

// Latest returns the cluster as the watches have shown it so far, and sends no request for a kind that is being watched.
// The result may lack recent changes, including the caller's own.
func (c *Cache) Latest(ctx context.Context) (*cluster.Objects, error) {
	return c.read(ctx, func(i *informer) bool { return i.watching() || errors.Is(i.listErr, errNotInstalled) })
}

// Stop ends the watches and frees the objects. A later read starts them again.
func (c *Cache) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, informer := range c.informers {
		informer.stop()
	}
	clear(c.informers)
}

// read returns the objects of all kinds. It lists a kind again unless usable accepts the kind's informer.
func (c *Cache) read(ctx context.Context, usable func(*informer) bool) (*cluster.Objects, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.informers) == 0 {
		provenance, err := c.client.provenance(ctx)
		if err != nil {
			return nil, err
		}
		c.provenance = provenance
	}
	objects := &cluster.Objects{Provenance: c.provenance}
	for _, kind := range Kinds() {
		if current := c.informers[kind]; current == nil || !usable(current) {
			c.restart(ctx, kind)
		}
		switch err := c.informers[kind].listErr; {
		case err == nil || errors.Is(err, errNotInstalled):
		case !errors.Is(err, ErrForbidden):
			return nil, fmt.Errorf("listing %s: %w", kind, err)
		case kind == podKind:
			return nil, errPodsForbidden
		default:
			objects.Forbidden = append(objects.Forbidden, kind.Name)
		}
	}

	// The objects are taken only now, so that all kinds are of nearly the same moment.
	var all []*cachedObject
	for _, kind := range Kinds() {
		all = append(all, c.informers[kind].store.all()...)
	}
	slices.SortFunc(all, compareCached)
	for _, object := range all {
		object.addTo(objects)
	}
	return objects, nil
}

// restart replaces a kind's informer with one that has just listed the kind.
func (c *Cache) restart(ctx context.Context, kind Kind) {
	mayWatch := true
	if previous := c.informers[kind]; previous != nil {
		previous.stop()
		mayWatch = !previous.watchForbidden.Load()
	}
	c.informers[kind] = startInformer(ctx, c.client, kind, mayWatch)
}

// compareCached gives the order of Client.Objects: by namespace, then name, then kind.
func compareCached(a, b *cachedObject) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
