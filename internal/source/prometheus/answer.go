package prometheus

import (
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

// errorMessage is the error field of an answer. Prometheus gives a string, and Google's managed service gives an
// object with a message.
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
	Values []point           `json:"values"`
}

// sortSeries sorts results by their labels, because a store may return them in any order.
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

// point is one sample of a result. seconds is its Unix time.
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
