package files

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// FuzzPrepare puts two items, in turn, into a list that is long enough to be decoded ahead and in shared parts.
func FuzzPrepare(f *testing.F) {
	const spec = `"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "1"}}}], "tolerations": [{"key": "k"}]}`
	f.Add(`"labels": {"a": "b"}}, `+spec, `"labels": {"a": "c"}}, `+spec)
	f.Add(`"labels": {"a": "b"}, "labels": {"c": "d"}}, `+spec, `"labels": null}, "spec": {"containers": [{"name": "b"}], "affinity": {}}`)
	f.Add(`"uid": "1"}, `+spec, `"uid": "2"}, "spec": {"containers": [{"name": 1}]}`)
	f.Add(`"uid": "1"}, `+spec, `"uid": "2"}, "spec": {"containers": [{"resources": {"limits": {"cpu": "1e-999999999"}}}]}`)
	f.Fuzz(func(t *testing.T, even, odd string) {
		var items []string
		for i := range 70 {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": "p%d", %s}`, i, []string{even, even, odd}[i%3]))
		}
		var results []string
		for _, plain := range []bool{true, false} {
			r := NewReader()
			r.plain = plain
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
