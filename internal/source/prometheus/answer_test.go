package prometheus

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

func FuzzAnswer(f *testing.F) {
	for _, values := range []string{
		`[[1772409900,"0.5"],[1772410200.001,"1e9"]]`, `[[1772409900,"NaN"],[1e300,"1"],[-5,"+Inf"],[1772409900,"-1"]]`,
		`[ [1772409900, "\u0031"] ]`, `[[1,"2"],[3]]`, `[[1,"]"]]`, `[["1","2"]]`, `[[1,"2","3"]]`, `[[]]`, `[]`, `null`,
	} {
		f.Add([]byte(`{"status":"success","data":{"result":[{"metric":{"namespace":"a","pod":"b","container":"c"},"value":[1,"2"],"values":` + values + `}]}}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var plain struct {
			Data struct {
				Result []struct {
					Values []point `json:"values"`
				} `json:"result"`
			} `json:"data"`
		}
		plainErr := json.Unmarshal(body, &plain, jsontext.AllowInvalidUTF8(true))
		a, err := parseAnswer(body)
		if err != nil {
			return
		}
		if plainErr != nil {
			t.Fatalf("the short cut reads what is wrong: %v", plainErr)
		}
		c := &collector{Store: &Store{Client: &Client{}}, batch: newBatch(usage.Grid{Start: time.Unix(1772409900, 0), Step: 5 * time.Minute, Steps: 3})}
		c.usageLabels = containerLabels{"namespace", "pod", "container"}
		c.stateLabels = c.usageLabels
		for i, s := range a.Data.Result {
			if got, want := fmt.Sprint(s.Values), fmt.Sprint(plain.Data.Result[i].Values); got != want {
				t.Fatalf("the short cut gives %s for %s", got, want)
			}
			for _, q := range c.queries() {
				q.store(&s)
			}
		}
		for _, row := range c.batch.finish(briefWindows).Rows {
			for _, column := range append(row.Use[:], row.Throttled, row.OOMKills) {
				for _, v := range column {
					if v < 0 || v > 1<<60 {
						t.Fatalf("it stores %v", v)
					}
				}
			}
		}
	})
}
