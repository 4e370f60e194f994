package repo

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// overlay is a kustomization that is deployed. It implements origin, which writes new values into the files that objects are
// rendered from. It edits the file that decides a value if no other overlay reads that file. Otherwise it adds a patch to
// the kustomization.
type overlay struct {
	*checkout
	// path is that of the kustomization file.
	path string
	// before has the objects as they render without any edit.
	before map[cluster.Ref]any
	// sources lists the overlay's resources and patches by kind, in the order in which they take effect.
	sources map[string][]source
	// editable marks the files that are inside the folder that --repo names, and that no other overlay reads.
	editable map[*file]bool
	// needsPatch marks the objects for which editing in place has failed.
	needsPatch map[cluster.Ref]bool
}

// openOverlay renders a kustomization, and finds the sources of its objects: the YAML that defines or patches them. t lists
// the files that the kustomization reads, and readers counts the overlays that read each file.
func (c *checkout) openOverlay(path string, t *tree, readers map[string]int) (*overlay, error) {
	if t.problem != nil {
		return nil, t.problem
	}
	if readers[path] > 1 {
		return nil, fmt.Errorf("it is a base that %d overlays share; name one of them", readers[path])
	}
	o := &overlay{checkout: c, path: path, needsPatch: map[cluster.Ref]bool{}}
	before, err := o.render()
	if err != nil {
		return nil, err
	}
	o.before = before
	o.findSources(t.files, readers)
	return o, nil
}

// editedFS is the file system that Kustomize reads: the disk, with the edits in memory laid over it.
type editedFS struct {
	filesys.FileSystem
	files map[string]*file
}

func (d editedFS) ReadFile(path string) ([]byte, error) {
	if f := d.files[path]; f != nil {
		return []byte(f.text()), nil
	}
	return d.FileSystem.ReadFile(path)
}

// CleanedAbs also accepts a new file, which is not on disk yet.
func (d editedFS) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if d.files[path] != nil {
		return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
	}
	return d.FileSystem.CleanedAbs(path)
}

// render runs Kustomize on the edited files, without plugins or Helm. Like Flux, it lets a kustomization read files above its folder.
func (o *overlay) render() (map[cluster.Ref]any, error) {
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone
	resources, err := krusty.MakeKustomizer(options).Run(editedFS{filesys.MakeFsOnDisk(), o.files}, filepath.Dir(o.path))
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	return parseObjects(string(text)), err
}

// findSources fills in sources and editable from the files that the overlay reads.
func (o *overlay) findSources(paths []string, readers map[string]int) {
	o.sources = map[string][]source{}
	o.editable = map[*file]bool{}
	for _, path := range paths {
		f, err := o.open(path)
		if err != nil {
			continue // Kustomize has just rendered without error, so this is no manifest.
		}
		o.editable[f] = readers[path] == 1 && o.contains(path)
		for _, s := range f.sources() {
			o.sources[s.ref.Kind] = append(o.sources[s.ref.Kind], s)
		}
	}
}

// sourcesOf returns the sources that probably define or patch a rendered object. An overlay may add a prefix and a suffix to a name,
// so these are the sources with the longest name that the object's name contains. Rendering after the edit shows whether that was right.
func (o *overlay) sourcesOf(ref cluster.Ref) []source {
	longest := 0
	found := slices.DeleteFunc(slices.Clone(o.sources[ref.Kind]), func(s source) bool { return !strings.Contains(ref.Name, s.ref.Name) })
	for _, s := range found {
		longest = max(longest, len(s.ref.Name))
	}
	found = slices.DeleteFunc(found, func(s source) bool { return len(s.ref.Name) < longest })
	// If a source names the object's namespace, the sources that name other namespaces are of other objects.
	if ref.Namespace != "" && slices.ContainsFunc(found, func(s source) bool { return s.ref.Namespace == ref.Namespace }) {
		return slices.DeleteFunc(found, func(s source) bool { return s.ref.Namespace != ref.Namespace && s.ref.Namespace != "" })
	}
	return found
}
