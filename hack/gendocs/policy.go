package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// oneOf returns the schema of a string that must be one of the words.
func oneOf[T ~string](words ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, word := range words {
		s.Enum = append(s.Enum, word)
	}
	return s
}

// reflectPolicy returns the policy's schema. The keys come from the Go types, and their descriptions from the comments on those.
func reflectPolicy() (*jsonschema.Schema, error) {
	r := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, RequiredFromJSONSchemaTags: true}
	r.Mapper = func(t reflect.Type) *jsonschema.Schema {
		return map[reflect.Type]*jsonschema.Schema{
			reflect.TypeFor[v1alpha1.Duration]():      {Type: "string", Pattern: `^(0|([0-9.]+[a-zµ]+)+)$`},
			reflect.TypeFor[resource.Quantity]():      {AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "number"}}},
			reflect.TypeFor[v1alpha1.Preset]():        oneOf(policy.Presets()...),
			reflect.TypeFor[v1alpha1.Method]():        oneOf(v1alpha1.MethodBacktest, v1alpha1.MethodPercentile),
			reflect.TypeFor[v1alpha1.LimitMode]():     oneOf(v1alpha1.LimitsKeep, v1alpha1.LimitsAdd, v1alpha1.LimitsTighten),
			reflect.TypeFor[v1alpha1.PlatformField](): oneOf(v1alpha1.PlatformOS, v1alpha1.PlatformArch, v1alpha1.PlatformCapacityType),
			reflect.TypeFor[v1alpha1.Failure]():       oneOf(v1alpha1.SurviveNone, v1alpha1.SurviveNode, v1alpha1.SurviveZone),
			reflect.TypeFor[v1alpha1.Class]():         oneOf(v1alpha1.Classes()...),
		}[t]
	}
	if err := r.AddGoComments("plimsoll.dev/plimsoll", "./api"); err != nil {
		return nil, err
	}
	for key, comment := range r.CommentMap {
		description, _, _ := strings.Cut(comment, "+kubebuilder")
		r.CommentMap[key] = strings.Join(strings.Fields(description), " ")
	}
	s := r.Reflect(&v1alpha1.Policy{})
	s.Title = "Plimsoll policy"
	s.Properties.Set("apiVersion", oneOf(v1alpha1.APIVersion))
	s.Properties.Set("kind", oneOf(v1alpha1.KindPolicy))
	return s, nil
}

func policySchema() (string, error) {
	s, err := reflectPolicy()
	if err != nil {
		return "", err
	}
	text, err := json.MarshalIndent(s, "", "  ")
	return string(text) + "\n", err
}

// policyKeys returns a table of every key.
func policyKeys() (string, error) {
	s, err := reflectPolicy()
	if err != nil {
		return "", err
	}
	var table strings.Builder
	table.WriteString("| Key | Takes | Meaning |\n|---|---|---|\n")
	describeKeys(&table, "", s)
	return table.String(), nil
}

// describeKeys adds a row for each key of an object, and of the objects under it. An object of CPU and memory takes only one row.
func describeKeys(table *strings.Builder, prefix string, object *jsonschema.Schema) {
	for pair := object.Properties.Oldest(); pair != nil; pair = pair.Next() {
		key := prefix + pair.Key
		s := pair.Value
		switch {
		case key == "apiVersion" || key == "kind":
		case s.Properties != nil && s.Properties.Value("cpu") == nil:
			describeKeys(table, key+".", s)
		case s.Items != nil && s.Items.Properties != nil:
			fmt.Fprintf(table, "| `%s` | a list | %s |\n", key, withoutGoName(pair.Key, s.Description))
			describeKeys(table, key+"[].", s.Items)
		default:
			fmt.Fprintf(table, "| `%s` | %s | %s |\n", key, describeType(s), withoutGoName(pair.Key, s.Description))
		}
	}
}

// withoutGoName turns the comment of a field into its description, by dropping the Go name with which the comment starts.
func withoutGoName(key, comment string) string {
	first, rest, _ := strings.Cut(comment, " ")
	if !strings.EqualFold(first, key) {
		return comment
	}
	rest = strings.TrimPrefix(strings.TrimPrefix(rest, "is "), "are ")
	return strings.ToUpper(rest[:1]) + rest[1:]
}

// describeType says in words which values a key takes.
func describeType(s *jsonschema.Schema) string {
	var words []string
	switch {
	case s.Enum != nil:
		for _, word := range s.Enum {
			words = append(words, fmt.Sprintf("`%s`", word))
		}
		return strings.Join(words, ", ")
	case s.AnyOf != nil:
		return "a quantity"
	case s.Pattern != "":
		return "a duration"
	case s.Items != nil:
		return "a list"
	case s.Properties != nil:
		for pair := s.Properties.Oldest(); pair != nil; pair = pair.Next() {
			words = append(words, pair.Key)
		}
		return "`{" + strings.Join(words, ", ") + "}`"
	case s.Type == "object":
		return "by name, " + describeType(s.AdditionalProperties)
	default:
		return map[string]string{"string": "text", "boolean": "`true`, `false`", "integer": "a count", "number": "a number"}[s.Type]
	}
}
