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

// collection gathers objects from any number of files, each object once. A value is the text of one object or list, with its
// place in its file. A manifest, in this file, is an object that has no resourceVersion.
type collection struct {
	// fromFiles is false while all objects are from one API server, and so cannot be of two clusters.
	fromFiles bool
	objects   *cluster.Objects
	// entries holds every copy of each object that has been read.
	entries map[key][]*entry
	// dumpedNamespaces counts the namespaces in the output of kubectl cluster-info dump.
	dumpedNamespaces int
}

// key identifies an object. group is empty for all the kinds that have a decoder.
type key struct{ group, kind, namespace, name string }

// compare orders keys by namespace, name, kind and group. It returns early, because cmp.Or would compare all four every time.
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
	// store appends the object to the list of its kind.
	store func(*cluster.Objects)
	// source is where a manifest was read, for the error about a conflicting copy. It is nil for an object that has a
	// resourceVersion.
	source *value
	// file is the name of the file that it is in.
	file string
	// custom marks an object of an unknown kind, of which only the metadata is kept.
	custom bool
}

func newCollection() *collection {
	objects := &cluster.Objects{Provenance: cluster.Provenance{SkippedKinds: map[string]int{}}}
	return &collection{objects: objects, entries: map[key][]*entry{}}
}

// noteList looks for signs that the input lacks pods.
func (c *collection) noteList(list *value) {
	if list.Metadata.Continue != "" && (list.Kind == "PodList" || list.Kind == "List") {
		c.objects.Incomplete = "a list of pods is only one page of several"
	}
	// Only kubectl cluster-info dump writes a ReplicationControllerList, and it writes one for each namespace.
	if list.Kind == "ReplicationControllerList" {
		c.dumpedNamespaces++
	}
}

// add decodes an object, and keeps it as one copy of its key. Kinds that Plimsoll does not use are counted and skipped.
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
	known = known && (v.APIVersion == "" || v.APIVersion == "v1" || slices.Contains(d.groups, group))
	if known {
		group = "" // One object may be served by several API groups.
	} else {
		c.objects.SkippedKinds[strings.TrimSuffix(v.Kind+"."+group, ".")]++
		if v.Kind == "ConfigMap" && v.Metadata.Name == AutoscalerStatusName {
			c.noteAutoscalerStatus(v)
		}
		if !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") || v.Metadata.Name == "" {
			return nil // A custom resource may own pods, but the other built-in kinds never do.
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
	e.custom = !known
	if version(e) == 0 {
		e.source = v // This keeps the file's text in memory, so it is set only for manifests, which alone can conflict.
	}
	e.file = v.name
	e.object.SetName(name)
	e.object.SetManagedFields(nil)
	if d.clusterScoped {
		e.object.SetNamespace("")
	} else if e.object.GetNamespace() == "" {
		e.object.SetNamespace(metav1.NamespaceDefault)
	}
	k := key{group, v.Kind, e.object.GetNamespace(), name}
	c.entries[k] = append(c.entries[k], e)
	if e.source != nil && len(e.object.GetOwnerReferences()) == 0 { // Users do not edit an object that has an owner.
		c.notePlace(cluster.Ref{Kind: k.kind, Namespace: k.namespace, Name: k.name}, v)
	}
	return nil
}

// entry decodes an object. If that fails, it either returns the error or sets the object aside, which means that the results
// name it as unreadable and reading goes on. known is whether d is the decoder of the object's own kind.
func (v *value) entry(d decoder, known bool) (*entry, error) {
	predecoded := v.predecoded
	v.predecoded = nil
	switch {
	case v.unexpanded || (known && isPolicyWithVariable(v)):
		return setAside(v, known, v.errorf("a variable in it has not been substituted"))
	case predecoded != nil && known:
		return predecoded, nil
	}
	e, err := d.decode(v)
	if err != nil {
		return setAside(v, known, err)
	}
	return e, nil
}

// addKubeletConfig adds a KubeletConfiguration, and reports whether it could be decoded. One that cannot, such as a
// template, is then skipped like any unknown kind.
func (c *collection) addKubeletConfig(v *value) bool {
	config := &cluster.KubeletConfig{Ref: cluster.Ref{Kind: v.Kind, Name: fmt.Sprintf("%s:%d", v.name, v.lineAt(0))}}
	if v.unexpanded || v.decode(config) != nil {
		return false
	}
	c.objects.KubeletConfigs = append(c.objects.KubeletConfigs, config)
	c.notePlace(config.Ref, v)
	return true
}

// notePlace records the file and the line that define an object.
func (c *collection) notePlace(ref cluster.Ref, v *value) {
	if v.name == text.Name(text.Stdin) {
		return
	}
	if c.objects.Places == nil {
		c.objects.Places = map[cluster.Ref]cluster.FileLocation{}
	}
	c.objects.Places[ref] = cluster.FileLocation{File: v.name, Line: v.lineAt(0)}
}

// misspelt returns the known kind that differs from the given one only in case or in the punctuation around it, or "".
// Such an object must not be skipped, because its node would then look emptier than it is.
func misspelt(kind, group string) string {
	letters := strings.TrimFunc(norm.NFKC.String(kind), func(r rune) bool { return !unicode.IsLetter(r) })
	for name, d := range decoders() {
		if strings.EqualFold(name, letters) && slices.Contains(d.groups, group) {
			return name
		}
	}
	return ""
}

// Objects returns the newest copy of each object that was read, in order of namespace and name. It may be called only once.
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
	// Every cluster has at least three namespaces. Without --all-namespaces, a dump has only default and kube-system.
	if c.dumpedNamespaces == 1 || c.dumpedNamespaces == 2 {
		c.objects.Incomplete = cmp.Or(c.objects.Incomplete, "kubectl cluster-info dump was run without --all-namespaces")
	}
	if len(c.objects.SkippedKinds) == 0 {
		c.objects.SkippedKinds = nil
	}
	return c.objects, nil
}

// newest returns the copy of an object that has the highest resourceVersion. A manifest has none, and so ranks last.
// Manifests that differ are an error, because the choice between them would depend on the order of the input.
func newest(copies []*entry) (*entry, error) {
	best := slices.MaxFunc(copies, func(a, b *entry) int { return cmp.Compare(version(a), version(b)) })
	for _, other := range copies {
		if other != best && version(best) == 0 && !best.custom && !reflect.DeepEqual(best.object, other.object) {
			return nil, other.source.errorf("it differs from the copy at %s; give only one (for Kustomize, the built output)",
				best.source.place(0))
		}
	}
	return best, nil
}

// version returns an entry's resourceVersion, or zero for a manifest.
func version(e *entry) uint64 {
	v, _ := strconv.ParseUint(e.object.GetResourceVersion(), 10, 64)

	return v
}
