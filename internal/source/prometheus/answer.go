package prometheus

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// answer is the reply to a query.
type answer struct {
	Status    string       `json:"status"`
	Error     errorMessage `json:"error"`
	Warnings  []string     `json:"warnings"`
	IsPartial bool         `json:"isPartial"`
	Data      struct {
		Result []series `json:"result"`
	} `json:"data"`
}

func parseAnswer(body []byte) (a answer, err error) {
	err = json.Unmarshal(body, &a, jsontext.AllowInvalidUTF8(true))
	return a, err
}

// errorMessage is a string in Prometheus's answers. In those of Google's managed service it is an object with a message.
type errorMessage string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (m *errorMessage) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		return json.UnmarshalDecode(decoder, (*string)(m))
	}
	var object struct {
		Message string `json:"message"`
	}
	err := json.UnmarshalDecode(decoder, &object)
	*m = errorMessage(object.Message)
	return err
}

// series is one result of a query. An instant query fills in Value, and a range query Values.
type series struct {
	Metric map[string]string `json:"metric"`
	Value  point             `json:"value"`
	Values points            `json:"values"`
}

// sortSeries orders them by their labels. The order of a store's results is not defined.
func sortSeries(all []series) {
	type keyed struct {
		key string
		series
	}
	sorted := make([]keyed, len(all))
	for i, s := range all {
		var key strings.Builder
		for _, name := range slices.Sorted(maps.Keys(s.Metric)) {
			key.WriteString(name + ":" + s.Metric[name] + " ")
		}
		sorted[i] = keyed{key.String(), s}
	}
	slices.SortFunc(sorted, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for i := range sorted {
		all[i] = sorted[i].series
	}
}

type point struct{ seconds, value float64 }

// UnmarshalJSONFrom implements json.UnmarshalerFrom for [time, "value"].
func (p *point) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	for _, want := range []jsontext.Kind{'[', '0', '"', ']'} {
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
		case token.Kind() != want:
			err = errors.New("not a sample")
		case want == '0':
			p.seconds, err = strconv.ParseFloat(token.String(), 64)
		case want == '"':
			p.value, err = strconv.ParseFloat(token.String(), 64)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type points []point

// UnmarshalJSONFrom implements json.UnmarshalerFrom. Nearly all of an answer is points, so the form in which stores write them has a short cut.
func (p *points) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	if *p = compactPoints(text); *p != nil {
		return nil
	}
	return json.Unmarshal(text, (*[]point)(p))
}

// compactPoints reads valid JSON that has no spaces or escapes. It returns nil for anything else.
func compactPoints(text []byte) points {
	if !bytes.HasPrefix(text, []byte("[[")) {
		return nil
	}
	all := make(points, 0, bytes.Count(text, []byte("]"))-1)
	for text = text[1:]; bytes.HasPrefix(text, []byte("[")); {
		comma, end := bytes.IndexByte(text, ','), bytes.IndexByte(text, ']')
		if comma < 0 || end < comma+3 || text[comma+1] != '"' || text[end-1] != '"' {
			return nil
		}
		seconds, secondsErr := strconv.ParseFloat(string(text[1:comma]), 64)
		value, valueErr := strconv.ParseFloat(string(text[comma+2:end-1]), 64)
		if secondsErr != nil || valueErr != nil {
			return nil
		}
		if all, text = append(all, point{seconds, value}), text[end+1:]; string(text) == "]" {
			return all
		}
		text = bytes.TrimPrefix(text, []byte(","))
	}
	return nil
}
