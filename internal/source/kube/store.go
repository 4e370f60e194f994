package kube

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// versions has the resource version of each object of one kind.
type versions map[types.NamespacedName]string

// store holds the objects of one kind. A reflector writes to it through the exported methods, with *cachedObject arguments.
type store struct {
	mu      sync.Mutex
	objects map[types.NamespacedName]*cachedObject
	// version is the resource version of the last list, event or bookmark. The store has every change up to it.
	version string
	// changed is closed and replaced at each write.
	changed chan struct{}
}

func newStore() *store {
	return &store{objects: map[types.NamespacedName]*cachedObject{}, changed: make(chan struct{})}
}

// write makes a change that brings the store to a resource version, and wakes those who wait for one.
func (s *store) write(version string, change func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.version = version
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

func (s *store) Add(object any) error { return s.Update(object) }

func (s *store) Update(object any) error {
	o := object.(*cachedObject)
	return s.write(o.ResourceVersion, func() { s.objects[o.key()] = o })
}

func (s *store) Delete(object any) error {
	o := object.(*cachedObject)
	return s.write(o.ResourceVersion, func() { delete(s.objects, o.key()) })
}

func (s *store) Replace(objects []any, version string) error {
	return s.write(version, func() {
		clear(s.objects)
		for _, object := range objects {
			o := object.(*cachedObject)
			s.objects[o.key()] = o
		}
	})
}

func (s *store) Bookmark(version string) error { return s.write(version, func() {}) }

func (s *store) Resync() error { return nil }

// nextChange returns a channel that is closed at the next write.
func (s *store) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// all returns the objects in no particular order.
func (s *store) all() []*cachedObject {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.objects))
}

// reached reports whether the store is known to have every change up to a resource version.
func (s *store) reached(version string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(s.version, version)
	return err == nil && order >= 0
}

// hasExactly reports whether the store has the listed objects in the listed versions, and no others.
func (s *store) hasExactly(listed versions) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.EqualFunc(s.objects, listed, func(o *cachedObject, version string) bool { return o.ResourceVersion == version })
}
