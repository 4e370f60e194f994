package files

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// FuzzPredecode repeats two items in a list that is long enough for predecode, and compares the result with that of
// the sequential reader.
func FuzzPredecode(f *testing.F) {
	const spec = `"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "1"}}}], "tolerations": [{"key": "k"}]}`
	f.Add(`"labels": {"a": "b"}}, `+spec, `"labels": {"a": "c"}}, `+spec)
	f.Add(`"labels": {"a": "b"}, "labels": {"c": "d"}}, `+spec, `"labels": null}, "spec": {"containers": [{"name": "b"}], "affinity": {}}`)
	f.Add(`"uid": "1"}, `+spec, `"uid": "2"}, "spec": {"containers": [{"name": 1}]}`)
	f.Add(`"uid": "1"}, `+spec, `"uid": "2"}, "spec": {"containers": [{"resources": {"limits": {"cpu": "1e-999999999"}}}]}`)
	f.Add(`"uid": "1"}, "kind": "Pod", "items": [{}], `+spec, `"uid": "2"}, "kind": "Service", "apiVersion": "v1"`)
	f.Add(`"uid": "1"}, "kind": "Pod", "apiVersion": "example.com/v1", `+spec, `"continue": 1}, `+spec)
	f.Fuzz(func(t *testing.T, even, odd string) {
		var items []string
		for i := range 70 {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": "p%d", %s}`, i, []string{even, even, odd}[i%3]))
		}
		var results []string
		for _, sequential := range []bool{true, false} {
			r := NewReader()
			r.sequential = sequential
			err := r.ReadPath("-", strings.NewReader(`{"apiVersion": "v1", "kind": "PodList", "items": [`+strings.Join(items, ",\n")+"]}"))
			result := fmt.Sprint(err)
			if objects, objectsErr := r.Objects(); err == nil && objectsErr == nil {
				text, err := json.Marshal(objects.Pods)
				result = fmt.Sprint(string(text), err)
			}
			results = append(results, result)
		}
		if results[0] != results[1] {
			t.Errorf("one by one gives\n%.600s\nand ahead\n%.600s", results[0], results[1])
		}
	})
}

func TestReplicasInALongListShareTheirContainers(t *testing.T) {
	const spec = `"spec": {"containers": [{"name": "a", "image": "registry.example.com/a/name/that/is/long/enough/to/hide/the/kind:1"}]}`
	for _, tc := range []struct{ name, list, item string }{
		{"typed list", "PodList", `{"metadata": {"name": "p%05d"}, ` + spec + `}`},
		{"kind first", "List", `{"kind": "Pod", "metadata": {"name": "p%05d"}, ` + spec + `}`},
		{"kind last", "List", `{"metadata": {"name": "p%05d"}, ` + spec + `, "kind": "Pod"}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			const pods = 9000 // several batches
			items := make([]string, pods)
			for i := range items {
				items[i] = fmt.Sprintf(tc.item, i)
			}
			objects, err := ReadObjects([]string{"-"}, strings.NewReader(`{"kind": "`+tc.list+`", "items": [`+strings.Join(items, ",")+"]}"))
			if err != nil || len(objects.Pods) != pods {
				t.Fatalf("not all were read: %v", err)
			}
			if &objects.Pods[0].Spec.Containers[0] != &objects.Pods[1].Spec.Containers[0] {
				t.Error("each has its own")
			}
		})
	}
}
