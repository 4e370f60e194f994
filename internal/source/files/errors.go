package files

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file builds the errors about a value, which is the text of one Kubernetes object or list, with its place in its file.

// lineAt returns the line of the byte at an offset within the value. For YAML it returns the line on which the
// document starts.
func (v *value) lineAt(offset int) int {
	if v.converted {
		return v.line(v.offset)
	}
	return v.line(v.offset + v.start + offset)
}

// place returns the file, the line and the path of the byte at an offset within the value.
func (v *value) place(offset int) string {
	place := fmt.Sprintf("%s:%d", v.name, v.lineAt(offset))
	if v.path != "" {
		place += ": " + v.path
	}
	return place
}

// errorf returns an error that names the value and its place.
func (v *value) errorf(format string, args ...any) error {
	return v.errorAt(0, fmt.Sprintf(format, args...))
}

// implausiblef is errorf for content that an API server accepts, but that no real cluster has. Such an object is left out
// and named in the results, and does not stop the command.
func (v *value) implausiblef(format string, args ...any) error {
	err := v.errorAt(0, fmt.Sprintf(format, args...))
	err.acceptedByServer = true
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

// fieldPath writes a JSON pointer as a Kubernetes field path. It stops at annotations, because their keys may be confidential.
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

// expectation says, for an error message, what a field of a Go type must hold.
func expectation(t reflect.Type) string {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == nil:
		return "is not valid"
	case t == reflect.TypeFor[resource.Quantity]():
		return "must be a quantity, such as 250m or 512Mi"
	case t == reflect.TypeFor[metav1.Duration]():
		return "must be a duration in hours, minutes or seconds, such as 36h"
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
