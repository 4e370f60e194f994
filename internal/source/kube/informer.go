package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// catchUpTimeout is how long a watch gets to deliver what a list has already shown. After that it counts as stalled.
const catchUpTimeout = 2 * time.Second

// informer keeps a store up to date with one kind, by running client-go's reflector for one list and the watch after it.
// Unlike a shared informer it ends at the first failure, so that a reader learns that the store is no longer updated.
type informer struct {
	client *Client
	kind   Kind
	store  *store
	// listErr is the error of the list. With an error the store is empty and no watch runs.
	listErr error
	// watchForbidden is set once the API server has refused a watch of this kind. No further watch is then asked for.
	watchForbidden atomic.Bool

	cancel context.CancelFunc
	// ended is closed when the reflector has returned.
	ended chan struct{}
}

// startInformer returns once the kind has been listed, or that has failed. The watch outlives the context, until stop is called.
func startInformer(ctx context.Context, client *Client, kind Kind, mayWatch bool) *informer {
	// The reflector would log each failure to stderr. The next read reports those that matter.
	background, cancel := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	i := &informer{client: client, kind: kind, store: newStore(), cancel: cancel, ended: make(chan struct{})}
	i.watchForbidden.Store(!mayWatch)

	listed, err := i.list(ctx)
	if err != nil {
		i.listErr = err
		close(i.ended)
		return i
	}
	source := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			handedOver := listed
			listed = nil // The list must not keep objects alive after the watch has replaced them.
			return handedOver, nil
		},
		WatchFuncWithContext: i.watch,
	}}
	reflector := cache.NewReflector(source, &cachedObject{}, i.store, 0)
	filled := i.store.nextChange()
	go func() {
		defer close(i.ended)
		_ = reflector.ListAndWatchWithContext(background) // Whatever ended the watch, the next read lists the kind again.
	}()
	select {
	case <-filled:
	case <-i.ended:
	}
	if !mayWatch {
		i.stop()
	}
	return i
}

// listThenWatch makes a reflector start from a list, instead of asking a watch to stream the existing objects.
type listThenWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported is the method that the reflector looks for.
func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// watching reports whether the store is still being updated.
func (i *informer) watching() bool {
	select {
	case <-i.ended:
		return false
	default:
		return true
	}
}

func (i *informer) stop() {
	i.cancel()
	<-i.ended
}

// list reads every object of the kind. It trims them a page at a time, so that the whole objects are never all held.
func (i *informer) list(ctx context.Context) (*metainternalversion.List, error) {
	listed := &metainternalversion.List{}
	pages, err := list(ctx, i.client, listRequest{kind: i.kind, accept: acceptObjects}, func(p page) ([]*cachedObject, error) {
		listed.ResourceVersion = p.resourceVersion
		return decodeList(i.kind, p.json)
	})
	for _, objects := range pages {
		for _, object := range objects {
			listed.Items = append(listed.Items, object)
		}
	}
	return listed, err
}

// watch opens a watch from a resource version. The reflector calls it again each time that the API server ends one.
func (i *informer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if i.watchForbidden.Load() {
		return nil, ErrForbidden
	}
	// The API server must end the watch before the client's timeout for a request cuts it off.
	seconds := max(1, int(i.client.timeout.Seconds()/2))
	body, err := i.client.rest.Get().AbsPath(i.kind.path("")).SetHeader("Accept", acceptObjects).
		Param("watch", "true").
		Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).
		Param("timeoutSeconds", strconv.Itoa(seconds)).
		Stream(ctx)
	if err != nil {
		i.watchForbidden.Store(status(err) == http.StatusForbidden)
		// The cause is not wrapped, because the reflector would retry a refused connection for ever.
		return nil, fmt.Errorf("watching %s: %s", i.kind, err.Error())
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(logr.Discard(), newEventDecoder(i.kind, body), reporter), nil
}

// errCaughtUp ends a list of metadata whose remaining pages are not needed.
var errCaughtUp = errors.New("the watch has passed the list")

// catchUp waits until the store has every change that was made before the call, and reports whether it has.
//
// A consistent list shows the kind as of some resource version. The store has caught up if the watch has reached that
// version. A kind that has not changed lately gets no event with so high a version, so the store has also caught up
// if it has exactly the objects of the list, each in the listed version.
func (i *informer) catchUp(ctx context.Context) bool {
	var listVersion string
	pages, err := list(ctx, i.client, listRequest{kind: i.kind, accept: acceptMetadata}, func(p page) (versions, error) {
		listVersion = p.resourceVersion
		if i.store.reached(listVersion) {
			return nil, errCaughtUp
		}
		return decodeVersions(p.json)
	})
	if err != nil {
		return errors.Is(err, errCaughtUp)
	}
	listed := versions{}
	for _, ofPage := range pages {
		maps.Copy(listed, ofPage)
	}

	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for {
		changed := i.store.nextChange()
		if i.store.reached(listVersion) || i.store.hasExactly(listed) {
			return true
		}
		select {
		case <-changed:
		case <-i.ended:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
