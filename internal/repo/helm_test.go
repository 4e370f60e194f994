package repo

import (
	"slices"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

func TestParseRelease(t *testing.T) {
	got, err := ParseRelease("shop/web=chart,a.yaml,b.yaml")
	if err != nil || got.id() != "shop/web" || got.Chart != "chart" || !slices.Equal(got.Values, []string{"a.yaml", "b.yaml"}) {
		t.Errorf("got %+v and %v", got, err)
	}
	for _, bad := range []string{"", "web=chart,a.yaml", "shop/web=chart", "shop/web=chart,"} {
		if _, err := ParseRelease(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestASharedValueIsSetOnlyIfEveryContainerWantsTheSame(t *testing.T) {
	field := yamltext.Path{"app", "resources", "requests", "cpu"}
	refs := []cluster.Ref{{Name: "web"}, {Name: "worker"}}
	for _, tt := range []struct {
		name    string
		planned []string // for the first so many of refs
		want    string
	}{
		{"both the same", []string{"250m", "250m"}, "cpu: 250m\n"},
		{"different sizes", []string{"250m", "500m"}, "cpu: 1\n"},
		{"only one planned", []string{"250m"}, "cpu: 1\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := &release{
				values: &file{documents: yamltext.Split("cpu: 1\n")},
				probes: map[string]yamltext.Path{"71000m": {"cpu"}},
				probed: map[cluster.Ref]any{},
			}
			for _, ref := range refs {
				r.probed[ref] = yamltext.With(nil, field, "71000m")
			}
			var edits []*edit
			for i, size := range tt.planned {
				edits = append(edits, &edit{object: &object{ref: refs[i]}, path: field, value: size})
			}
			failures := r.setValues(edits)
			if got := r.values.text(); got != tt.want || (len(failures) == 0) != (got != "cpu: 1\n") {
				t.Errorf("got %q and %v, want %q", got, failures, tt.want)
			}
		})
	}
}
