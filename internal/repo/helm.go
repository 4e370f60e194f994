package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// This file writes new requests, limits and HPA targets ("sizes") into a Helm release's values file, in a checkout of the
// user's repository. An edit gives a field of a rendered object and its new value.

// Release maps a Helm release to its sources. Paths are absolute, or relative to the folder that --repo names.
type Release struct {
	Namespace, Name string
	// Chart is a folder or an archive.
	Chart string
	// Values are the values files, in Helm's order. The last is the one that is edited.
	Values []string
}

func (r Release) id() string { return r.Namespace + "/" + r.Name }

// ParseRelease reads NAMESPACE/NAME=CHART,VALUES. More values files may follow, each after a comma.
func ParseRelease(text string) (Release, error) {
	id, sources, _ := strings.Cut(text, "=")
	namespace, name, _ := strings.Cut(id, "/")
	paths := strings.Split(sources, ",")
	if namespace == "" || name == "" || len(paths) < 2 || slices.Contains(paths, "") {
		return Release{}, fmt.Errorf("--helm %q is not NAMESPACE/RELEASE=CHART,VALUES", text)
	}
	return Release{Namespace: namespace, Name: name, Chart: paths[0], Values: paths[1:]}, nil
}

// release is an opened Release. It implements origin, which writes edits into the files that objects are rendered from, by
// editing its last values file.
type release struct {
	Release
	// values is the last values file.
	values *file
	// before has the objects as they render without any edit.
	before map[cluster.Ref]any
	// probes maps each probe, which is a unique number, to the path in the values where it was set. Probed has the objects
	// as they render with the probes, so a probe that appears in an object shows which value decides that field.
	probes map[string]yamltext.Path
	probed map[cluster.Ref]any
}

// runHelm runs the helm program, and returns its stdout.
func runHelm(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "helm", args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errors.New(strings.Join(strings.Fields(stderr.String()), " "))
	}
	if err != nil {
		return "", fmt.Errorf("running helm %s: %w", args[0], err)
	}
	return string(output), nil
}

// render runs helm template, with the given text in place of the last values file.
func (r *release) render(ctx context.Context, values string) (map[cluster.Ref]any, error) {
	args := []string{"template", "--namespace=" + r.Namespace}
	for _, path := range append(slices.Clone(r.Values[:len(r.Values)-1]), "-") {
		args = append(args, "--values="+path)
	}
	text, err := runHelm(ctx, values, append(args, "--", r.Name, r.Chart)...)
	objects := map[cluster.Ref]any{}
	for ref, value := range parseObjects(text) {
		ref.Namespace = cmp.Or(ref.Namespace, r.Namespace)
		objects[ref] = value
	}
	return objects, err
}

// releases renders the releases, and returns their objects. It fails if one release reads the values file that would be edited for another.
func (c *checkout) releases(ctx context.Context, specs []Release) (objects []*object, err error) {
	var opened []*release
	for _, spec := range specs {
		id := spec.id()
		r, err := c.openRelease(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("release %s: %w", id, err)
		}
		for _, other := range opened {
			if slices.Contains(other.Values, r.values.path) || slices.Contains(r.Values, other.values.path) {
				return nil, fmt.Errorf("releases %s and %s/%s share the values file that one of them would have edited; end "+
					"each with a file of its own", id, other.Namespace, other.Name)
			}
		}
		if err := r.probe(ctx, c); err != nil {
			c.warn("The values of release %s could not be tried: %v", id, err)
		}
		opened = append(opened, r)
		for _, ref := range slices.SortedFunc(maps.Keys(r.before), cluster.CompareRefs) {
			objects = append(objects, &object{ref: ref, value: r.before[ref], from: r, where: c.name(r.values.path), release: id})
		}
	}
	return objects, nil
}

// openRelease resolves a release's paths, opens its last values file, and renders it.
func (c *checkout) openRelease(ctx context.Context, spec Release) (r *release, err error) {
	paths := append([]string{spec.Chart}, spec.Values...)
	for i, given := range paths {
		if !filepath.IsAbs(given) {
			paths[i] = filepath.Join(c.dir, given)
		}
		paths[i], err = resolve(paths[i])
		if err != nil {
			return nil, fmt.Errorf("%s is not in the folder of --repo; for a chart in a repository, run helm pull first", given)
		}
	}
	r = &release{Release: Release{spec.Namespace, spec.Name, paths[0], paths[1:]}}
	r.values, err = c.open(paths[len(paths)-1])
	if err != nil {
		return nil, err
	}
	if !c.contains(r.values.path) {
		return nil, fmt.Errorf("%s is outside the folder of --repo", spec.Values[len(spec.Values)-1])
	}
	if r.values.path == filepath.Join(r.Chart, "values.yaml") {
		c.warn("%s holds the chart's defaults, so an edit to it reaches every release of the chart.", c.name(r.values.path))
	}
	r.before, err = r.render(ctx, r.values.text())
	return r, err
}

// document returns the document of the values file that is edited: the first that is not empty, or else the last.
func (r *release) document() *yamltext.Document {
	documents := r.values.documents
	if i := slices.IndexFunc(documents, func(d *yamltext.Document) bool { return d.Value != nil }); i >= 0 {
		return documents[i]
	}
	return documents[len(documents)-1]
}

// sizePath matches the path of a request, a limit or an HPA's target in a rendered object.
var sizePath = regexp.MustCompile(`\.resources\.(requests|limits)\.|Utilization`)

// sizes returns a rendered object's requests, limits and HPA targets, by path. Only
// these are compared, because many charts render a random secret or a checksum of their values.
func sizes(object any) map[string]string {
	leaves := yamltext.Leaves(object)
	maps.DeleteFunc(leaves, func(path, _ string) bool { return !sizePath.MatchString(path) })
	return leaves
}

// write implements origin. It sets the values in memory, and renders the release again to check that every size is as
// planned. It returns the error of each edit that fails.
func (r *release) write(ctx context.Context, edits []*edit) map[*edit]error {
	if failures := r.setValues(edits); len(failures) > 0 {
		return failures
	}
	after, err := r.render(ctx, r.values.text())
	if err != nil {
		return failAll(edits, err)
	}
	want := expected(r.before, edits)
	for _, ref := range slices.SortedFunc(maps.Keys(want), cluster.CompareRefs) {
		if maps.Equal(sizes(want[ref]), sizes(after[ref])) {
			continue
		}
		err := fmt.Errorf("with the new values, %s does not render as planned", ref)
		if own := slices.DeleteFunc(slices.Clone(edits), func(e *edit) bool { return e.ref != ref }); len(own) > 0 {
			return failAll(own, err)
		}
		return failAll(edits, err)
	}
	return nil
}

// setValues sets, for each edit, the value that decides the edit's field. A value that
// decides several fields is set only if the edits give all of those fields the same size.
func (r *release) setValues(edits []*edit) map[*edit]error {
	fieldsDecided := map[string]int{} // by probe
	for _, object := range r.probed {
		for _, probe := range sizes(object) {
			fieldsDecided[probe]++
		}
	}
	type assignment struct {
		probe string
		value any
	}
	probeOf := func(e *edit) string { return fmt.Sprint(yamltext.Get(r.probed[e.ref], e.path)) }
	fieldsEdited := map[assignment]int{}
	for _, e := range edits {
		fieldsEdited[assignment{probeOf(e), e.value}]++
	}
	failures := map[*edit]error{}
	for _, e := range edits {
		probe := probeOf(e)
		switch path := r.probes[probe]; {
		case path == nil:
			failures[e] = fmt.Errorf("no value of the chart was found to set %s", e.path)
		case fieldsEdited[assignment{probe, e.value}] < fieldsDecided[probe]:
			failures[e] = fmt.Errorf("%s also sizes a container that the plan does not give the same", path)
		default:
			if err := r.document().Set(path, e.value); err != nil {
				failures[e] = fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return failures
}
