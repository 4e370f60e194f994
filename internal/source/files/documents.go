package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// lenientJSON returns the options that read JSON as the API server does, which accepts repeated keys and invalid UTF-8.
var lenientJSON = sync.OnceValue(func() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), boundedQuantities)
})

// file is one file's text.
type file struct {
	name string
	data []byte
	// kind is the kind of object that the file's path suggests, or "".
	kind string
	// newlines is the number of newlines in data[:counted]. With this cache, finding the lines of objects in order reads the file once.
	counted, newlines int
}

// document is one top-level value of a file, as JSON.
type document struct {
	*file
	json jsontext.Value
	// offset is where the document starts in the file.
	offset int
	// converted is whether the document was YAML. Offsets within json then do not correspond to offsets in the file.
	converted bool
	// head is the document's header if that has already been decoded, and otherwise nil.
	head *header
	// unexpanded is whether a variable such as ${NAME}, which was not substituted, made the document invalid YAML. json then
	// has only its API version, its kind and its name.
	unexpanded bool
}

// syntaxError is text that is neither JSON nor YAML.
type syntaxError struct {
	file  string
	line  int
	cause string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("%s:%d: %s", e.file, e.line, e.cause) }

// line returns the line number, from 1, of the byte at an offset.
func (f *file) line(offset int) int {
	offset = min(offset, len(f.data))
	if offset < f.counted {
		f.counted = 0
		f.newlines = 0
	}
	f.newlines += bytes.Count(f.data[f.counted:offset], []byte("\n"))
	f.counted = offset
	return 1 + f.newlines
}

// resemblesObjects reports whether a file that cannot be parsed was probably meant to hold Kubernetes objects.
func (f *file) resemblesObjects() bool {
	return bytes.Contains(f.data, []byte("apiVersion")) || bytes.Contains(f.data, []byte(`"metadata"`)) ||
		(f.kind != "" && len(bytes.TrimSpace(f.data)) > 0)
}

// documents visits each value of a stream of JSON or YAML documents, or of a mixture.
func (f *file) documents(visit func(document) error) error {
	for start, end := range sections(f.data) {
		section := f.data[start:end]
		if said := kubectlMessage.FindSubmatch(section); said != nil {
			return fmt.Errorf("%s:%d: this starts with kubectl's %q message; "+
				"save its output without stderr, and check that it succeeded", f.name, f.line(start), said[1])
		}
		documents, err := f.jsonDocuments(section, start)
		if err != nil {
			return err
		}
		if documents == nil {
			documents, err = f.yamlDocuments(section, start)
			if err != nil {
				return err
			}
		}
		for _, d := range documents {
			if err := visit(d); err != nil {
				return err
			}
		}
	}
	return nil
}

// sections yields the start and the end of each stretch of text between YAML's document markers, --- and "...".
func sections(data []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start := 0
		for at := 0; at < len(data); {
			rest := data[at:]
			marker := bytes.HasPrefix(rest, []byte("---")) || bytes.HasPrefix(rest, []byte("..."))
			if marker && (len(rest) == 3 || strings.ContainsRune(" \t\r\n", rune(rest[3]))) {
				if !yield(start, at) {
					return
				}
				start = at + 3
			}
			next := bytes.IndexByte(rest, '\n')
			if next < 0 {
				break
			}
			at += next + 1
		}
		yield(start, len(data))
	}
}

var (
	// jsonStart matches the start of JSON, and not of YAML's flow style, in which the first key has no quotes.
	jsonStart = regexp.MustCompile(`^[\s\[]*(\{\s*("|\}|$)|\[\s*["\]])`)
	// kubectlMessage matches what kubectl writes to stderr.
	kubectlMessage = regexp.MustCompile(`^(Error from server|Warning:|error: )`)
)

const whiteSpace = " \t\r\n"

// skipComments returns the position of the first byte, at from or later, that is neither white space nor part of a
// comment. A byte order mark counts as white space, because files that were joined have one between them.
func skipComments(text []byte, from int) int {
	for {
		rest := bytes.TrimLeft(text[from:], whiteSpace+"\ufeff")
		if !bytes.HasPrefix(rest, []byte("#")) {
			return len(text) - len(rest)
		}
		_, after, _ := bytes.Cut(rest, []byte("\n"))
		from = len(text) - len(after)
	}
}

// jsonDocuments splits a section, which starts at an offset in the file, into JSON documents. Comments may stand
// between them. It returns nil if the section does not start as JSON does.
func (f *file) jsonDocuments(section []byte, offset int) ([]document, error) {
	at := skipComments(section, 0)
	if !jsonStart.Match(section[at:]) {
		return nil, nil
	}
	// A dump is a single object. Decoding its header also validates the whole text, which saves a pass over it.
	head := new(header)
	if err := json.Unmarshal(section[at:], head, lenientJSON()); err == nil {
		return []document{{file: f, json: bytes.TrimRight(section[at:], whiteSpace), offset: offset + at, head: head}}, nil
	}
	var documents []document
	for at < len(section) {
		value, err := jsontext.NewDecoder(bytes.NewBuffer(section[at:]), lenientJSON()).ReadValue()
		if err != nil {
			return nil, f.jsonError(err, offset+at, len(section)-at)
		}
		documents = append(documents, document{file: f, json: section[at : at+len(value)], offset: offset + at})
		at = skipComments(section, at+len(value))
	}
	return documents, nil
}

// jsonError describes an error in the JSON text of the given offset and length, without quoting the text.
func (f *file) jsonError(err error, offset, length int) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return &syntaxError{f.name, f.line(offset + length - 1), "the JSON is cut short"}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset += int(syntax.ByteOffset)
	}
	column := offset - bytes.LastIndexByte(f.data[:min(offset, len(f.data))], '\n')
	if strings.Contains(err.Error(), "exceeded max depth") {
		return &syntaxError{f.name, f.line(offset), "the JSON is nested more than 10,000 deep"}
	}
	return &syntaxError{f.name, f.line(offset), fmt.Sprintf("invalid JSON at column %d: a character is missing or out of place", column)}
}

// yamlDocuments converts a section of YAML to JSON. A repeated top-level apiVersion starts a new document. Otherwise
// several outputs of kubectl that were appended to one file would read as one document with repeated keys, and all but
// the last would be lost.
func (f *file) yamlDocuments(section []byte, offset int) ([]document, error) {
	var documents []document
	for len(section) > 0 {
		part := section[:nextRepeat(section)]
		converted, err := convertYAML(part)
		if err != nil {
			converted = unexpandedStub(part)
		}
		if converted == nil {
			return nil, f.yamlError(err, offset)
		}
		if !bytes.Equal(converted, []byte("null")) {
			blank := len(part) - len(bytes.TrimLeft(part, whiteSpace))
			documents = append(documents, document{file: f, json: converted, offset: offset + blank, converted: true, unexpanded: err != nil})
		}
		section = section[len(part):]
		offset += len(part)
	}
	return documents, nil
}

// convertYAML returns one YAML document as JSON.
func convertYAML(text []byte) ([]byte, error) {
	if err := checkAliases(text); err != nil {
		return nil, err
	}
	// A document in braces or brackets ends by itself, and the conversion would drop whatever follows it.
	if start := text[skipComments(text, 0):]; bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		decoder := yamlv3.NewDecoder(bytes.NewReader(text))
		if decoder.Decode(new(yamlv3.Node)) == nil && !errors.Is(decoder.Decode(new(yamlv3.Node)), io.EOF) {
			return nil, errors.New("another document follows this one with no line of three dashes between them")
		}
	}
	return yaml.YAMLToJSON(text)
}

// nextRepeat returns where a second top-level apiVersion key starts, or the length of the text.
func nextRepeat(section []byte) int {
	const key = "apiVersion:"
	seen, at := false, 0
	for line := range bytes.Lines(section) {
		if bytes.HasPrefix(line, []byte(key)) {
			if seen {
				return at
			}
			seen = true
		}
		at += len(line)
	}
	return at
}

// yamlProblem matches the line number and the leading plain words of a YAML parser's message.
var yamlProblem = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?((?:[a-zA-Z -]|'.')*)`)

// yamlError describes an error in the YAML at an offset. It keeps only the leading words of the parser's message,
// because the rest quotes the text.
func (f *file) yamlError(err error, offset int) error {
	match := yamlProblem.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // line is zero if the message has no number.
	cause := "invalid YAML: " + strings.TrimSpace(match[2])
	if braces := bytes.Index(f.data[offset:], []byte("{{")); braces >= 0 {
		cause += " (if this is a Helm template, render it first)"
		if line == 0 {
			offset += braces
		}
	}
	return &syntaxError{f.name, f.line(offset) + max(0, line-1), cause}
}
