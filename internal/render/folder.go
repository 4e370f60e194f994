package render

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// The files at the top of a plan's folder.
const (
	PlanFile    = "plan.json"
	RunbookFile = "runbook.md"
	SheetFile   = "plan.html"
)

// folder is what plan --out writes. It remembers the first error.
type folder struct {
	plan  *v1alpha1.Plan
	paces map[v1alpha1.ObjectRef]v1alpha1.Pace
	files map[string][]byte
	err   error
}

// Folder returns the plan, its steps, its runbook and its drill, by slash-separated path.
// An unsafe plan gets no steps unless they are allowed.
func Folder(plan *v1alpha1.Plan, allowUnsafe bool) (map[string][]byte, error) {
	f := &folder{plan: plan, paces: map[v1alpha1.ObjectRef]v1alpha1.Pace{}, files: map[string][]byte{
		manifest.FolderMark: []byte("plimsoll plan --out wrote this folder. While this file is here, apply --repo does not take it for sources.\n"),
	}}
	for _, pace := range plan.Paces {
		f.paces[pace.Workload] = pace
	}
	var document bytes.Buffer
	f.err = Plan(&document, plan, Options{Format: JSON})
	f.files[PlanFile] = document.Bytes()
	f.runbook(allowUnsafe)
	f.drill()
	return f.files, f.err
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9.-]+|^\.`)

// put writes a value as YAML, under a name that no other file in the folder has, and returns that name.
func (f *folder) put(dir, comment string, value any, nameParts ...string) string {
	for i := range nameParts {
		nameParts[i] = unsafeInFileName.ReplaceAllString(strings.ToLower(nameParts[i]), "-")
	}
	stem := strings.Trim(strings.Join(nameParts, "_"), "_")
	stem = stem[:min(len(stem), 200)]
	name := stem + ".yaml"
	for n := 2; f.files[path.Join(dir, name)] != nil; n++ {
		name = fmt.Sprintf("%s_%d.yaml", stem, n)
	}
	content, err := yaml.Marshal(value)
	if f.err = errors.Join(f.err, err); comment != "" {
		content = append([]byte("# "+Printable(strings.Join(strings.Fields(comment), " "))+"\n"), content...)
	}
	f.files[path.Join(dir, name)] = content
	return name
}
