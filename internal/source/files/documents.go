package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// lenient reads JSON as the API server does.
var lenient = sync.OnceValue(func() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), modestQuantities)
})

// file is one file's text.
type file struct {
	name string
	data []byte
	// kind is what its path suggests that it holds, if anything.
	kind string
	// The bytes up to counted hold that many newlines, so that numbering objects in order reads the file once.
	counted, newlines int
}

// document is one top-level value of a file, as JSON.
type document struct {
	*file
	json jsontext.Value
	// offset is where the document starts in the file.
	offset int
	// converted is whether it was YAML, so that offsets within json mean nothing in the file.
	converted bool
	// head is set if its header has been read.
	head *header
	// unexpanded is whether a variable kept it from being parsed, so that json has only its kind and its name.
	unexpanded bool
}

// syntaxError is text that is neither JSON nor YAML.
type syntaxError struct {
	file  string
	line  int
	cause string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("%s:%d: %s", e.file, e.line, e.cause) }

func (f *file) line(offset int) int {
	if offset = min(offset, len(f.data)); offset < f.counted {
		f.counted, f.newlines = 0, 0
	}
	f.counted, f.newlines = offset, f.newlines+bytes.Count(f.data[f.counted:offset], []byte("\n"))
	return 1 + f.newlines
}

func (f *file) resemblesObjects() bool {
	return bytes.Contains(f.data, []byte("apiVersion")) || bytes.Contains(f.data, []byte(`"metadata"`)) ||
		(f.kind != "" && len(bytes.TrimSpace(f.data)) > 0)
}

// documents visits each value of a stream of JSON or YAML documents, or of a mixture.
func (f *file) documents(visit func(document) error) error {
	for start, end := range sections(f.data) {
		section := f.data[start:end]
		if said := kubectlSaid.FindSubmatch(section); said != nil {
			return fmt.Errorf("%s:%d: this starts with kubectl's %q message; save its output without stderr, and check that it succeeded", f.name, f.line(start), said[1])
		}
		documents, err := f.jsonDocuments(section, start)
		if err != nil {
			return err
		}
		if documents == nil {
			if documents, err = f.yamlDocuments(section, start); err != nil {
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

// sections yields the bounds of the text between YAML's document markers.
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
	// jsonStart tells JSON from YAML's flow style, whose first key has no quotes.
	jsonStart   = regexp.MustCompile(`^[\s\[]*(\{\s*("|\}|$)|\[\s*["\]])`)
	kubectlSaid = regexp.MustCompile(`^(Error from server|Warning:|error: )`)
)

const whiteSpace = " \t\r\n"

// skipComments returns the position of the first byte, from one on, that is neither white space nor part of a comment.
// Files that were joined have a byte order mark between them, which counts as white space.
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

// jsonDocuments returns nothing if the section does not start as JSON does. Comments may stand between its documents.
func (f *file) jsonDocuments(section []byte, offset int) ([]document, error) {
	at := skipComments(section, 0)
	if !jsonStart.Match(section[at:]) {
		return nil, nil
	}
	// A dump is one object, and reading its header checks all of it.
	if head := new(header); json.Unmarshal(section[at:], head, lenient()) == nil {
		return []document{{file: f, json: bytes.TrimRight(section[at:], whiteSpace), offset: offset + at, head: head}}, nil
	}
	var documents []document
	for at < len(section) {
		value, err := jsontext.NewDecoder(bytes.NewBuffer(section[at:]), lenient()).ReadValue()
		if err != nil {
			return nil, f.jsonError(err, offset+at, len(section)-at)
		}
		documents = append(documents, document{file: f, json: section[at : at+len(value)], offset: offset + at})
		at = skipComments(section, at+len(value))
	}
	return documents, nil
}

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

// yamlDocuments converts one YAML document. kubectl's output, when several are
// appended to one file with no marker between, would read as one with repeated
// keys and lose all but the last. So a repeated first key starts a new document.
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
		section, offset = section[len(part):], offset+len(part)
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

var yamlProblem = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?((?:[a-zA-Z -]|'.')*)`)

// yamlError keeps only the plain words of the parser's message: the rest quotes the text.
func (f *file) yamlError(err error, offset int) error {
	match := yamlProblem.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // zero if there is none
	cause := "invalid YAML: " + strings.TrimSpace(match[2])
	if braces := bytes.Index(f.data[offset:], []byte("{{")); braces >= 0 {
		cause += " (if this is a Helm template, render it first)"
		if line == 0 {
			offset += braces
		}
	}
	return &syntaxError{f.name, f.line(offset) + max(0, line-1), cause}
}

var (
	logStart = []byte("==== START logs for ")
	logEnd   = []byte("==== END logs for ")
)

// blankLogs removes the pod logs from the output of kubectl cluster-info dump,
// and keeps the lines' numbers. A log can hold anything, even other markers, so
// it ends only at the marker that names its own container. It reports whether one never ends.
func blankLogs(data []byte) (cut bool) {
	for at := 0; ; {
		start := indexAtLineStart(data, logStart, at)
		if start < 0 {
			return cut
		}
		header, _, _ := bytes.Cut(data[start+len(logStart):], []byte("\n"))
		closing := slices.Concat(logEnd, bytes.TrimSpace(header))
		end := bytes.Index(data[start:], closing)
		if at, cut = start+end+len(closing), end < 0; cut {
			at = len(data)
		}
		for i := start; i < at; i++ {
			if data[i] != '\n' {
				data[i] = ' '
			}
		}
	}
}

func indexAtLineStart(data, prefix []byte, from int) int {
	for {
		i := bytes.Index(data[from:], prefix)
		if i < 0 {
			return -1
		}
		if from += i; from == 0 || data[from-1] == '\n' {
			return from
		}
		from++
	}
}
