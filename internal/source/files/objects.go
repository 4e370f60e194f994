package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// header is what is read of any value to tell what it is.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
		// Continue is set on a list that is one page of several.
		Continue string `json:"continue"`
	} `json:"metadata"`
	Items *items `json:"items"`
}

// items holds the bounds of a list's items, so that their text is not copied.
type items struct{ bounds [][2]int }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (l *items) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return errors.Join(errors.New("must be a list"), decoder.SkipValue())
	}
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		end := int(decoder.InputOffset())
		l.bounds = append(l.bounds, [2]int{end - len(value), end})
	}
	_, err := decoder.ReadToken()
	return err
}

// value is an object or a list somewhere in a document.
type value struct {
	document
	header
	// start and end bound it within the document, and path leads to it.
	start, end int
	path       string
	// identified is set if the header has been decoded ahead of its turn, and prepared if the object has too.
	identified bool
	prepared   *entry
	// pod is set if it was decoded along with the header.
	pod *corev1.Pod
}

func (v *value) text() []byte { return v.json[v.start:v.end] }

// lineAt returns the line of the byte at an offset within the value. In YAML it is that of the whole document.
func (v *value) lineAt(offset int) int {
	if v.converted {
		return v.line(v.offset)
	}
	return v.line(v.offset + v.start + offset)
}

// place says where the value, or the byte at an offset within it, is.
func (v *value) place(offset int) string {
	place := fmt.Sprintf("%s:%d", v.name, v.lineAt(offset))
	if v.path != "" {
		place += ": " + v.path
	}
	return place
}

func (v *value) errorf(format string, args ...any) error {
	return v.errorAt(0, fmt.Sprintf(format, args...))
}

// unrealf is errorf for a value that an API server accepts, and that no real cluster has.
func (v *value) unrealf(format string, args ...any) error {
	err := v.errorAt(0, fmt.Sprintf(format, args...))
	err.valid = true
	return err
}

func (v *value) errorAt(offset int, cause string) *objectError {
	what := v.Kind
	if name := v.Metadata.Name; name != "" {
		what = strings.TrimSpace(fmt.Sprintf("%s %q", v.Kind, strings.TrimPrefix(v.Metadata.Namespace+"/"+name, "/")))
	}
	if what != "" {
		what += ": "
	}
	return &objectError{where: v.place(offset) + ": " + what, cause: cause}
}

// decode fills in an object, and words a failure without quoting the text.
func (v *value) decode(into any) error {
	err := json.Unmarshal(v.text(), into, lenient())
	if err == nil {
		return nil
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return v.errorf("cannot be read")
	}
	if errors.Is(err, cluster.ErrAbsurdQuantity) {
		return v.unrealf("%s: has too many digits to be real", fieldPath(semantic.JSONPointer))
	}
	return v.errorAt(int(semantic.ByteOffset), fieldPath(semantic.JSONPointer)+": "+expectation(semantic.GoType))
}

// fieldPath writes a JSON pointer as Kubernetes writes fields. It stops at
// annotations, whose keys are not ours to repeat.
func fieldPath(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		switch {
		case token != "" && strings.Trim(token, "0123456789") == "":
			path.WriteString("[" + token + "]")
		case path.Len() > 0:
			path.WriteString("." + token)
		default:
			path.WriteString(token)
		}
		if token == "annotations" {
			break
		}
	}
	return path.String()
}

const anObject = "must be an object"

func expectation(t reflect.Type) string {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == nil:
		return "is not valid"
	case t == reflect.TypeFor[resource.Quantity]():
		return "must be a quantity, such as 250m or 512Mi"
	case t == reflect.TypeFor[metav1.Time]():
		return "must be an RFC 3339 time"
	case t == reflect.TypeFor[items]() || t.Kind() == reflect.Slice:
		return "must be a list"
	case t.Kind() == reflect.String:
		return "must be a string; in YAML, quote it"
	case t.Kind() == reflect.Bool:
		return "must be true or false"
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return anObject
	case t.Kind() == reflect.Float64:
		return "must be a number"
	default:
		return "must be a whole number in range"
	}
}

// readDocument reads an object, a list, or a bare array of objects. Lax is
// whether a value that is none of those is skipped instead of refused.
func (r *Reader) readDocument(d document, lax bool) error {
	v := &value{document: d, end: len(d.json)}
	if d.head != nil {
		v.header, v.identified = *d.head, true
	}
	if d.json.Kind() != '[' {
		return r.readValue(v, header{}, lax)
	}
	v.Items = &items{}
	if err := v.decode(v.Items); err != nil {
		return err
	}
	return r.readItems(v, header{Kind: d.kind}, lax)
}

// identify reads the header.
func (v *value) identify(list header) error {
	if v.identified {
		return nil
	}
	err := v.decode(&v.header)
	if err == nil {
		v.inherit(list)
	}
	return err
}

// inherit takes from the enclosing list what a typed list leaves out of its items.
func (h *header) inherit(list header) {
	if h.Kind == "" && (h.Items == nil || len(h.Items.bounds) == 0) && (list.APIVersion != "" || h.Metadata.Name != "") {
		h.Kind, h.APIVersion = list.Kind, cmp.Or(h.APIVersion, list.APIVersion)
	}
}

func (r *Reader) readValue(v *value, list header, lax bool) error {
	if jsontext.Value(v.text()).Kind() != '{' {
		if lax {
			return nil
		}
		return v.errorf("expected a Kubernetes object; save kubectl's output with -o json or -o yaml")
	}
	if err := v.identify(list); err != nil {
		if _, known := decoders()[cmp.Or(v.Kind, list.Kind)]; known || strings.HasSuffix(v.Kind, "List") || (!lax && v.Kind == "") {
			return err
		}
		return nil // something else's use of the same field names
	}
	switch itemKind, isList := strings.CutSuffix(v.Kind, "List"); {
	case (isList && v.Metadata.Name == "") || (v.Kind == "" && v.Items != nil):
		if v.Kind != "" {
			r.found++
		}
		r.noteList(v)
		return r.readItems(v, header{Kind: cmp.Or(itemKind, v.kind), APIVersion: v.APIVersion}, lax && v.Kind == "")
	case v.Kind == "" && lax && (v.APIVersion == "" || v.Metadata.Name == ""):
		return nil
	case v.Kind == "":
		return v.errorf("the object has no kind")
	case v.Kind == "Status" && bytes.Contains(v.text(), []byte(`"Failure"`)):
		return v.errorf("this is an error from the API server, not the objects that were asked for")
	}
	r.found++
	return r.add(v)
}

func (r *Reader) readItems(list *value, inherited header, lax bool) error {
	if list.Items == nil {
		return nil
	}
	if strings.Count(list.path, "[") >= maxListDepth {
		return list.errorf("lists are nested more than %d deep", maxListDepth)
	}
	// Each batch is prepared while the one before it is read.
	const batch = 4096
	var ready []*value
	for first := 0; first < len(list.Items.bounds)+batch; first += batch {
		next, wait := list.items(first, first+batch), func() {}
		if !r.plain {
			wait = prepare(next, inherited)
		}
		var err error
		for i := 0; i < len(ready) && err == nil; i++ {
			err = r.readValue(ready[i], inherited, lax)
		}
		if wait(); err != nil {
			return err
		}
		ready = next
	}
	return nil
}

// items returns those that a list has in [first, end).
func (v *value) items(first, end int) (items []*value) {
	prefix := strings.TrimPrefix(v.path+".items", ".")
	if v.json[v.start] == '[' {
		prefix = ""
	}
	for i := first; i < min(end, len(v.Items.bounds)); i++ {
		bounds := v.Items.bounds[i]
		items = append(items, &value{document: v.document, start: v.start + bounds[0], end: v.start + bounds[1], path: prefix + "[" + strconv.Itoa(i) + "]"})
	}
	return items
}
