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

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// Release maps a Helm release to its sources. Paths are relative to the folder.
type Release struct {
	Namespace, Name string
	// Chart is a folder or an archive. The last of Values is the file that is edited.
	Chart  string
	Values []string
}

// ParseRelease reads NAMESPACE/NAME=CHART,VALUES, with any more values files after that.
func ParseRelease(text string) (Release, error) {
	id, sources, _ := strings.Cut(text, "=")
	namespace, name, _ := strings.Cut(id, "/")
	paths := strings.Split(sources, ",")
	if namespace == "" || name == "" || len(paths) < 2 || slices.Contains(paths, "") {
		return Release{}, fmt.Errorf("--helm %q is not NAMESPACE/RELEASE=CHART,VALUES", text)
	}
	return Release{Namespace: namespace, Name: name, Chart: paths[0], Values: paths[1:]}, nil
}

// release finds out which value decides a size by giving each likely one a mark of its own, and rendering.
type release struct {
	Release
	values *file
	before map[cluster.Ref]any
	// marked is what the marks render to, and marks where each was set.
	marked map[cluster.Ref]any
	marks  map[string]yamltext.Path
}

func helm(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "helm", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errors.New(strings.Join(strings.Fields(stderr.String()), " "))
	}
	if err != nil {
		return "", fmt.Errorf("running helm %s: %w", args[0], err)
	}
	return string(output), nil
}

// render takes the text of the last values file.
func (r *release) render(ctx context.Context, values string) (map[cluster.Ref]any, error) {
	args := []string{"template", "--namespace=" + r.Namespace}
	for _, path := range append(slices.Clone(r.Values[:len(r.Values)-1]), "-") {
		args = append(args, "--values="+path)
	}
	text, err := helm(ctx, values, append(args, "--", r.Name, r.Chart)...)
	objects := map[cluster.Ref]any{}
	for ref, value := range parseObjects(text) {
		ref.Namespace = cmp.Or(ref.Namespace, r.Namespace)
		objects[ref] = value
	}
	return objects, err
}

// releases refuses to edit a values file that another of them reads.
func (c *checkout) releases(ctx context.Context, specs []Release) (objects []*object, err error) {
	var opened []*release
	for _, spec := range specs {
		id := spec.Namespace + "/" + spec.Name
		r, err := c.openRelease(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("release %s: %w", id, err)
		}
		for _, other := range opened {
			if slices.Contains(other.Values, r.values.path) || slices.Contains(r.Values, other.values.path) {
				return nil, fmt.Errorf("releases %s and %s/%s share the values file that one of them would have edited; end each with a file of its own", id, other.Namespace, other.Name)
			}
		}
		if err := r.mark(ctx, c); err != nil {
			c.warn("The values of release %s could not be tried: %v", id, err)
		}
		opened = append(opened, r)
		for _, ref := range slices.SortedFunc(maps.Keys(r.before), cluster.CompareRefs) {
			objects = append(objects, &object{ref: ref, value: r.before[ref], from: r, where: c.name(r.values.path), release: id})
		}
	}
	return objects, nil
}

func (c *checkout) openRelease(ctx context.Context, spec Release) (r *release, err error) {
	paths := append([]string{spec.Chart}, spec.Values...)
	for i, given := range paths {
		if !filepath.IsAbs(given) {
			paths[i] = filepath.Join(c.dir, given)
		}
		if paths[i], err = resolve(paths[i]); err != nil {
			return nil, fmt.Errorf("%s is not in the folder of --repo; for a chart in a repository, run helm pull first", given)
		}
	}
	r = &release{Release: Release{spec.Namespace, spec.Name, paths[0], paths[1:]}}
	if r.values, err = c.open(paths[len(paths)-1]); err != nil {
		return nil, err
	}
	if !c.holds(r.values.path) {
		return nil, fmt.Errorf("%s is outside the folder of --repo", spec.Values[len(spec.Values)-1])
	}
	if r.values.path == filepath.Join(r.Chart, "values.yaml") {
		c.warn("%s holds the chart's defaults, so an edit to it reaches every release of the chart.", c.name(r.values.path))
	}
	r.before, err = r.render(ctx, r.values.text())
	return r, err
}

func (r *release) document() *yamltext.Document {
	documents := r.values.documents
	if i := slices.IndexFunc(documents, func(d *yamltext.Document) bool { return d.Value != nil }); i >= 0 {
		return documents[i]
	}
	return documents[len(documents)-1]
}

var (
	sizeKey   = regexp.MustCompile(`(?i)resources$`)
	targetKey = regexp.MustCompile(`(?i)target|utili[sz]ation`)
)

func (r *release) mark(ctx context.Context, c *checkout) error {
	defaults, err := helm(ctx, "", "show", "values", "--", r.Chart)
	documents := yamltext.Split(defaults)
	for _, path := range r.Values {
		f, openErr := c.open(path)
		if err = errors.Join(err, openErr); err != nil {
			return err
		}
		documents = append(documents, f.documents...)
	}
	values, seen := r.document().Value, map[string]bool{}
	r.marks = map[string]yamltext.Path{}
	put := func(path yamltext.Path, unit string) {
		const unlikely = 71_000
		var mark any = unlikely + len(r.marks)
		if unit != "" {
			mark = fmt.Sprint(mark, unit)
		}
		r.marks[fmt.Sprint(mark)], values = path, yamltext.With(values, path, mark)
	}
	for _, d := range documents {
		yamltext.Walk(d.Value, func(path yamltext.Path, value any) {
			// A list replaces the one under it, so only one in the edited file can be marked.
			inList := slices.ContainsFunc(path, func(step any) bool { _, isKey := step.(string); return !isKey })
			if len(path) == 0 || seen[path.String()] || (inList && d != r.document()) {
				return
			}
			key, _ := path[len(path)-1].(string)
			switch value.(type) {
			case nil, map[string]any:
				if seen[path.String()] = sizeKey.MatchString(key); seen[path.String()] {
					for _, list := range []string{"requests", "limits"} {
						put(path.To(list, "cpu"), "m")
						put(path.To(list, "memory"), "Mi")
					}
				}
			case int:
				if seen[path.String()] = targetKey.MatchString(key) && !strings.Contains(strings.ToLower(key), "port"); seen[path.String()] {
					put(path, "")
				}
			}
		})
	}
	text, err := yaml.Marshal(values)
	if err == nil {
		r.marked, err = r.render(ctx, string(text))
	}
	return err
}

var sizePath = regexp.MustCompile(`\.resources\.(requests|limits)\.|Utilization`)

// sizes leaves out all else, since many charts render a random secret or a checksum of their values.
func sizes(object any) map[string]string {
	leaves := yamltext.Leaves(object)
	maps.DeleteFunc(leaves, func(path, _ string) bool { return !sizePath.MatchString(path) })
	return leaves
}

func (r *release) write(ctx context.Context, edits []*edit) map[*edit]error {
	uses, asked := map[string]int{}, map[[2]any]int{}
	for _, object := range r.marked {
		for _, value := range sizes(object) {
			uses[value]++
		}
	}
	markOf := func(e *edit) string { return fmt.Sprint(yamltext.Get(r.marked[e.ref], e.path)) }
	for _, e := range edits {
		asked[[2]any{markOf(e), e.value}]++
	}
	failures := map[*edit]error{}
	for _, e := range edits {
		switch path := r.marks[markOf(e)]; {
		case path == nil:
			failures[e] = fmt.Errorf("no value of the chart was found to set %s", e.path)
		case asked[[2]any{markOf(e), e.value}] < uses[markOf(e)]:
			failures[e] = fmt.Errorf("%s also sizes a container that the plan does not give the same", path)
		default:
			if err := r.document().Set(path, e.value); err != nil {
				failures[e] = fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	if len(failures) > 0 {
		return failures
	}

	after, err := r.render(ctx, r.values.text())
	want := expected(r.before, edits)
	for _, ref := range slices.SortedFunc(maps.Keys(want), cluster.CompareRefs) {
		if err != nil || maps.Equal(sizes(want[ref]), sizes(after[ref])) {
			continue
		}
		err := fmt.Errorf("with the new values, %s does not render as planned", ref)
		if own := slices.DeleteFunc(slices.Clone(edits), func(e *edit) bool { return e.ref != ref }); len(own) > 0 {
			return failAll(own, err)
		}
		return failAll(edits, err)
	}
	if err != nil {
		return failAll(edits, err)
	}
	return nil
}
