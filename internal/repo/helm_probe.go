package repo

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// This file finds out which of a Helm release's values set which requests, limits and HPA targets ("sizes"). A probe is a
// unique number that is put into one value. Where that number appears in the rendered objects shows what the value sets.

// firstProbe is a number that no chart is likely to render by itself. The probes count up from it.
const firstProbe = 71_000

// These match the keys in a chart's values that are likely to hold a container's resources, and an HPA's target.
var (
	sizeKey   = regexp.MustCompile(`(?i)resources$`)
	targetKey = regexp.MustCompile(`(?i)target|utili[sz]ation`)
)

// probe finds out which values decide which sizes. It gives every likely value a unique number, and renders the release with those.
func (r *release) probe(ctx context.Context, c *checkout) error {
	documents, err := r.allValues(ctx, c)
	if err != nil {
		return err
	}
	values := r.document().Value
	r.probes = map[string]yamltext.Path{}
	probed := map[string]bool{} // by the path of a key
	for _, d := range documents {
		yamltext.Walk(d.Value, func(path yamltext.Path, value any) {
			// Helm replaces a list and does not merge it, so only a list in the edited file can take a probe.
			inOtherList := firstListStep(path) >= 0 && d != r.document()
			if len(path) == 0 || probed[path.String()] || inOtherList {
				return
			}
			key, _ := path[len(path)-1].(string)
			switch {
			case holdsResources(key, value):
				probed[path.String()] = true
				for _, list := range []string{"requests", "limits"} {
					values = r.withProbe(values, path.To(list, "cpu"), "m")
					values = r.withProbe(values, path.To(list, "memory"), "Mi")
				}
			case holdsTarget(key, value):
				probed[path.String()] = true
				values = r.withProbe(values, path, "")
			}
		})
	}
	text, err := yaml.Marshal(values)
	if err != nil {
		return err
	}
	r.probed, err = r.render(ctx, string(text))
	return err
}

// allValues returns the documents of the chart's default values, and then those of each values file.
func (r *release) allValues(ctx context.Context, c *checkout) ([]*yamltext.Document, error) {
	defaults, err := runHelm(ctx, "", "show", "values", "--", r.Chart)
	if err != nil {
		return nil, err
	}
	documents := yamltext.Split(defaults)
	for _, path := range r.Values {
		f, err := c.open(path)
		if err != nil {
			return nil, err
		}
		documents = append(documents, f.documents...)
	}
	return documents, nil
}

// withProbe records a new probe, and returns the values with that probe at a path. The unit is a quantity's suffix, or "" for an integer.
func (r *release) withProbe(values any, path yamltext.Path, unit string) any {
	var probe any = firstProbe + len(r.probes)
	if unit != "" {
		probe = fmt.Sprint(probe, unit)
	}
	r.probes[fmt.Sprint(probe)] = path
	return yamltext.With(values, path, probe)
}

// holdsResources reports whether a value looks like a container's requests and limits, which may be empty.
func holdsResources(key string, value any) bool {
	_, isMap := value.(map[string]any)
	return (isMap || value == nil) && sizeKey.MatchString(key)
}

// holdsTarget reports whether a value looks like an HPA's target. A Service's targetPort is not one.
func holdsTarget(key string, value any) bool {
	_, isInteger := value.(int)
	return isInteger && targetKey.MatchString(key) && !strings.Contains(strings.ToLower(key), "port")
}
