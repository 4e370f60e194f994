package files

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// collection gathers objects from any number of files, each object once.
type collection struct {
	// fromFiles is false while all objects are from one API server, and so cannot be of two clusters.
	fromFiles bool
	objects   *cluster.Objects
	entries   map[key][]*entry
	// dumpedNamespaces counts those in the output of kubectl cluster-info dump.
	dumpedNamespaces int
}

type key struct{ group, kind, namespace, name string }

// compare looks no further than it has to.
func (k *key) compare(other *key) int {
	if k.namespace != other.namespace {
		return strings.Compare(k.namespace, other.namespace)
	}
	if order := strings.Compare(k.name, other.name); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(k.kind, other.kind), strings.Compare(k.group, other.group))
}

// entry is one copy of an object.
type entry struct {
	object metav1.Object
	store  func(*cluster.Objects)
	source *value
	// file is the name of the file that it is in.
	file string
	// custom marks an object of an unknown kind, of which only the metadata is kept.
	custom bool
}

func newCollection() *collection {
	return &collection{objects: &cluster.Objects{Provenance: cluster.Provenance{SkippedKinds: map[string]int{}}}, entries: map[key][]*entry{}}
}

// noteList looks for signs that the input lacks pods.
func (c *collection) noteList(list *value) {
	if list.Metadata.Continue != "" && (list.Kind == "PodList" || list.Kind == "List") {
		c.objects.Incomplete = "a list of pods is only one page of several"
	}
	// Nothing else writes typed lists of this kind, and the dump writes one for each namespace.
	if list.Kind == "ReplicationControllerList" {
		c.dumpedNamespaces++
	}
}

func (c *collection) add(v *value) error {
	group, _, grouped := strings.Cut(v.APIVersion, "/")
	if !grouped {
		group = ""
	}
	if v.Kind == "KubeletConfiguration" && c.addKubeletConfig(v) {
		return nil
	}
	d, known := decoders()[v.Kind]
	if !known && misspelt(v.Kind, group) != "" {
		return v.errorf("no such kind; did you mean %s?", misspelt(v.Kind, group))
	}
	if known = known && (v.APIVersion == "" || v.APIVersion == "v1" || slices.Contains(d.groups, group)); known {
		group = "" // one object may be served by several groups
	} else {
		c.objects.SkippedKinds[strings.TrimSuffix(v.Kind+"."+group, ".")]++
		if v.Kind == "ConfigMap" && v.Metadata.Name == "cluster-autoscaler-status" {
			c.objects.Autoscaler = cluster.ClusterAutoscaler
		}
		if !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") || v.Metadata.Name == "" {
			return nil // built-in kinds other than the known ones own no pods
		}
		d = decoder{decode: decodeCustom}
	}

	name := cmp.Or(v.Metadata.Name, v.Metadata.GenerateName)
	if name == "" {
		return v.errorf("metadata.name is missing")
	}
	e, err := v.entry(d, known)
	if err != nil {
		return err
	}
	if e.custom = !known; version(e) == 0 {
		e.source = v // only a manifest can be in conflict, and this keeps its file's text alive
	}
	e.file = v.name
	e.object.SetName(name)
	e.object.SetManagedFields(nil)
	if d.global {
		e.object.SetNamespace("")
	} else if e.object.GetNamespace() == "" {
		e.object.SetNamespace(metav1.NamespaceDefault)
	}
	k := key{group, v.Kind, e.object.GetNamespace(), name}
	c.entries[k] = append(c.entries[k], e)
	if e.source != nil && len(e.object.GetOwnerReferences()) == 0 { // what has an owner is not edited
		c.notePlace(cluster.Ref{Kind: k.kind, Namespace: k.namespace, Name: k.name}, v)
	}
	return nil
}

// entry decodes an object, or sets it aside. Known is whether the decoder is that of its own kind.
func (v *value) entry(d decoder, known bool) (*entry, error) {
	prepared := v.prepared
	v.prepared = nil
	switch {
	case v.unexpanded || (known && governsByVariable(v)):
		return setAside(v, known, v.errorf("a variable in it has not been substituted"))
	case prepared != nil && known:
		return prepared, nil
	}
	e, err := d.decode(v)
	if err != nil {
		return setAside(v, known, err)
	}
	return e, nil
}

// addKubeletConfig reports whether the value could be read. One that cannot, such as a template, is skipped as any unknown kind is.
func (c *collection) addKubeletConfig(v *value) bool {
	config := &cluster.KubeletConfig{Ref: cluster.Ref{Kind: v.Kind, Name: fmt.Sprintf("%s:%d", v.name, v.lineAt(0))}}
	if v.unexpanded || v.decode(config) != nil {
		return false
	}
	c.objects.KubeletConfigs = append(c.objects.KubeletConfigs, config)
	c.notePlace(config.Ref, v)
	return true
}

func (c *collection) notePlace(ref cluster.Ref, v *value) {
	if v.name == text.Name(text.Stdin) {
		return
	}
	if c.objects.Places == nil {
		c.objects.Places = map[cluster.Ref]cluster.Place{}
	}
	c.objects.Places[ref] = cluster.Place{File: v.name, Line: v.lineAt(0)}
}

// misspelt returns the known kind that differs from the given one only in case
// or punctuation. Skipping such an object would make its node look emptier.
func misspelt(kind, group string) string {
	letters := strings.TrimFunc(norm.NFKC.String(kind), func(r rune) bool { return !unicode.IsLetter(r) })
	for name, d := range decoders() {
		if strings.EqualFold(name, letters) && slices.Contains(d.groups, group) {
			return name
		}
	}
	return ""
}

// Objects returns all that was read. It may be called only once.
func (c *collection) Objects() (*cluster.Objects, error) {
	type copies struct {
		key
		entries []*entry
	}
	all := make([]*copies, 0, len(c.entries))
	for k, entries := range c.entries {
		all = append(all, &copies{k, entries})
	}
	slices.SortFunc(all, func(a, b *copies) int { return a.compare(&b.key) })
	var uids uidCount
	for _, object := range all {
		if err := uids.add(object.key, object.entries); err != nil {
			return nil, err
		}
		e, err := newest(object.entries)
		if err != nil {
			return nil, err
		}
		e.store(c.objects)
	}
	if c.fromFiles {
		if err := cmp.Or(uids.check(), checkClusterNames(c.objects.Nodes), checkDaemonSets(c.objects.Pods)); err != nil {
			return nil, err
		}
	}
	// Every cluster has default, kube-system and kube-public. A plain dump has the first two.
	if c.dumpedNamespaces == 1 || c.dumpedNamespaces == 2 {
		c.objects.Incomplete = cmp.Or(c.objects.Incomplete, "kubectl cluster-info dump was run without --all-namespaces")
	}
	if len(c.objects.SkippedKinds) == 0 {
		c.objects.SkippedKinds = nil
	}
	return c.objects, nil
}

// newest picks among copies of one object: the highest resourceVersion, and a
// manifest last. Copies that differ with nothing to rank them by are an error,
// since the choice would depend on the order of the input.
func newest(copies []*entry) (*entry, error) {
	best := slices.MaxFunc(copies, func(a, b *entry) int { return cmp.Compare(version(a), version(b)) })
	for _, other := range copies {
		if other != best && version(best) == 0 && !best.custom && !reflect.DeepEqual(best.object, other.object) {
			return nil, other.source.errorf("it differs from the copy at %s; give only one (for Kustomize, the built output)", best.source.place(0))
		}
	}
	return best, nil
}

func version(e *entry) uint64 {
	v, _ := strconv.ParseUint(e.object.GetResourceVersion(), 10, 64) // zero for a manifest
	return v
}
