package files

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yaml "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// docs/limits.md states these.
const (
	// A dump of 150,000 pods with their managed fields has about 3 GB.
	maxObjectBytes   = 8 << 30
	maxSettingsBytes = 16 << 20
	// maxListDepth is of lists in lists, each of which is read once more.
	maxListDepth = 8
	// A YAML document's aliases may make it this many times as long, or up to aliasAllowance.
	maxAliasGrowth, aliasAllowance = 20, 16 << 20
)

// modestQuantities must be among the options of anything that decodes a quantity.
var modestQuantities = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, q *resource.Quantity) error {
	text, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	if cluster.AbsurdQuantity(string(bytes.Trim(text, `"`))) {
		return cluster.ErrAbsurdQuantity
	}
	return q.UnmarshalJSON(text)
}))

var anchor = regexp.MustCompile(`&[\w-]`)

// checkAliases refuses a YAML document that would grow out of all proportion. The parser has a limit of its
// own, but on the number of values, so that one long string can still be repeated to fill any memory.
func checkAliases(document []byte) error {
	if !bytes.Contains(document, []byte("*")) || !anchor.Match(document) {
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return err
	}
	most, sizes := max(aliasAllowance, maxAliasGrowth*len(document)), map[*yaml.Node]int{}
	var measure func(*yaml.Node) int
	measure = func(node *yaml.Node) int {
		if node.Kind == yaml.AliasNode {
			return sizes[node.Alias] // an anchor comes before its aliases
		}
		size := 1 + len(node.Value)
		for _, child := range node.Content {
			size = min(size+measure(child), most+1)
		}
		if node.Anchor != "" {
			sizes[node] = size
		}
		return size
	}
	if measure(&root) > most {
		return errors.New("its aliases repeat too much to be expanded")
	}
	return nil
}
