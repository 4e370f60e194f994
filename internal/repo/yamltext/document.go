package yamltext

import (
	"errors"
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Document is one YAML document of a file.
type Document struct {
	// Text is the document's part of the file, from its "---" line, if it has one, up to the next.
	Text string
	// Value is the decoded document. It is nil if the document is empty, or if Err says why it cannot be parsed.
	Value any
	Err   error

	root *yaml.Node
}

const byteOrderMark = "\uFEFF"

// marker matches the start of a document. YAML forbids it inside a scalar, so a file can be split without being parsed.
var marker = regexp.MustCompile(`(?m)^---(\s|$)`)

// Split divides a file into documents whose texts, joined, give the file again. It returns at least one.
func Split(text string) (documents []*Document) {
	from := 0
	for _, at := range append(marker.FindAllStringIndex(text, -1), []int{len(text)}) {
		if at[0] > from || len(text) == 0 {
			documents = append(documents, parse(text[from:at[0]]))
			from = at[0]
		}
	}
	return documents
}

func parse(text string) *Document {
	d := &Document{Text: text}
	var node yaml.Node
	d.Err = yaml.Unmarshal([]byte(strings.TrimPrefix(text, byteOrderMark)), &node)
	if d.Err != nil || len(node.Content) == 0 {
		return d
	}
	d.root = node.Content[0]
	d.Err = node.Decode(&d.Value)
	if d.Err != nil {
		d.Value = nil
	}
	return d
}

// ErrShared is returned for a value that is not written where it is used, or that is used in several places.
var ErrShared = errors.New("a YAML anchor, alias or merge key shares it")

// errEncoding refuses UTF-16. The parser reads it, but the positions that it then reports do not match the bytes.
var errEncoding = errors.New("the file is not in UTF-8")

// Set puts a string or a number at a path, and creates the keys that lead there. It changes nothing if it fails.
func (d *Document) Set(path Path, value any) error {
	if d.Err != nil {
		return d.Err
	}
	if !utf8.ValidString(d.Text) {
		return errEncoding
	}
	body, hasBOM := strings.CutPrefix(d.Text, byteOrderMark)
	text, err := newEditor(body, d.root).set(path, value)
	if err != nil {
		return err
	}
	if hasBOM {
		text = byteOrderMark + text
	}
	// The edit is kept only if it has changed this value and no other.
	edited := parse(text)
	switch {
	case edited.Err == nil && maps.Equal(Leaves(edited.Value), Leaves(With(d.Value, path, value))):
		*d = *edited
		return nil
	case edited.Err == nil && strings.Contains(d.Text, "*"): // Every alias has an asterisk.
		return ErrShared
	default:
		return errLayout
	}
}
