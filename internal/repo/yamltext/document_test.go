package yamltext

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSet(t *testing.T) {
	cpu := Path{"resources", "requests", "cpu"}
	for _, tt := range []struct {
		name, text, want string
		path             Path
	}{
		{"a plain value", "resources:\n  requests:\n    cpu: 1   # why\n", "resources:\n  requests:\n    cpu: 250m   # why\n", cpu},
		{"quotes", "resources: {requests: {memory: 'é}', cpu: '1'}}\n", "resources: {requests: {memory: 'é}', cpu: '250m'}}\n", cpu},
		{"a new key", "resources:\n    limits:\n        cpu: 1\n\n# next\nimage: x\n",
			"resources:\n    limits:\n        cpu: 1\n    requests:\n        cpu: 250m\n\n# next\nimage: x\n", cpu},
		{"after a block scalar", "args:\n- |\n  # text\n\n  more\n",
			"args:\n- |\n  # text\n\n  more\nresources:\n  requests:\n    cpu: 250m\n", cpu},
		{"an empty map", "resources: {} # none\nimage: x\n", "resources: # none\n  requests:\n    cpu: 250m\nimage: x\n", cpu},
		{"a null", "resources:\n  # limits:\nimage: x", "resources:\n  requests:\n    cpu: 250m\n  # limits:\nimage: x", cpu},
		{"a null value", "resources: {requests: {cpu: ~}}", "resources: {requests: {cpu: 250m}}", cpu},
		{"flow style", "resources: { limits: { cpu: 1 } }\n", "resources: { limits: { cpu: 1 }, requests: {cpu: 250m} }\n", cpu},
		{"CRLF, a byte order mark and no last newline", "\uFEFFa: 1\r\nb: 2", "\uFEFFa: 1\r\nb: 2\r\nc: 250m", Path{"c"}},
		{"a byte order mark before the value", "\uFEFFa: 1\n", "\uFEFFa: 250m\n", Path{"a"}},
		{"line breaks other than a line feed", "# x\u2028\u2029\u0085\ra: 1\nb: 2\n", "# x\u2028\u2029\u0085\ra: 250m\nb: 2\n", Path{"a"}},
		{"JSON", "{\n\t\"a\": {\n\t\t\"cpu\": 1\n\t}\n}\n", "{\n\t\"a\": {\n\t\t\"cpu\": \"250m\"\n\t}\n}\n", Path{"a", "cpu"}},
		{"a new key in JSON", "{\n  \"a\": [1]\n}\n", "{\n  \"a\": [1],\n  \"b\": {\"c\": \"250m\"}\n}\n", Path{"b", "c"}},
		{"an item by name", "l:\n- name: a\n- name: b\n  x: 1\n- name: c\n", "l:\n- name: a\n- name: b\n  x: 1\n  cpu: 250m\n- name: c\n",
			Path{"l", Named("b"), "cpu"}},
		{"a new item", "l:\n- a: 1\n  b: 2\nm: 3\n", "l:\n- a: 1\n  b: 2\n- path: 250m\nm: 3\n", Path{"l", 1, "path"}},
		{"a new list", "---\nm: 3\n", "---\nm: 3\nl:\n  - path: 250m\n", Path{"l", 0, "path"}},
		{"only comments", "# nothing yet\n", "# nothing yet\na:\n  b: 250m\n", Path{"a", "b"}},
		{"an anchor that nothing uses", "a: &x\n  b: 1\n", "a: &x\n  b: 250m\n", Path{"a", "b"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d := Split(tt.text)[0]
			if err := d.Set(tt.path, "250m"); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, d.Text); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatIsSharedIsLeftAlone(t *testing.T) {
	const text = "a: &x {cpu: 1, memory: 2}\nb: *x\nc: &y {r: {cpu: 1, memory: 2}}\nd: {<<: *y}\n"
	for _, path := range []Path{{"a", "cpu"}, {"b", "cpu"}, {"d", "r", "cpu"}} {
		d := Split(text)[0]
		if err := d.Set(path, "2"); !errors.Is(err, ErrShared) || d.Text != text {
			t.Errorf("setting %s gives %v, and %q", path, err, d.Text)
		}
	}
}

func TestUTF16IsLeftAlone(t *testing.T) {
	const text = "\xff\xfea\x00:\x00 \x001\x00"
	d := Split(text)[0]
	if err := d.Set(Path{"a"}, "2"); !errors.Is(err, errEncoding) || d.Text != text {
		t.Errorf("got %v, and %q", err, d.Text)
	}
}

func FuzzSet(f *testing.F) {
	for _, seed := range []string{"", "a: {b: 1}\n---\na:\n  b: [\n", "a: !!str b", "a:\n  ? b\n  : 'c\n\n   d'", "a: >\n  b\r\n...\n",
		"- a", "{a}", "a:\u0085 b: 1", "--- {a: }",
		"\u0085E:", "? a", "\xff\xfe\x85\x00\x85\x00E\x00:\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var whole strings.Builder
		for _, d := range Split(text) {
			before := *d
			whole.WriteString(d.Text)
			if err := d.Set(Path{"a", "b"}, "250m"); err != nil && d.Text != before.Text {
				t.Errorf("it fails with %v, and changes the text", err)
			} else if err == nil && !maps.Equal(Leaves(Split(d.Text)[0].Value), Leaves(With(before.Value, Path{"a", "b"}, "250m"))) {
				t.Errorf("%q becomes %q", before.Text, d.Text)
			}
		}
		if whole.String() != text {
			t.Errorf("the documents add up to %q", whole.String())
		}
	})
}
