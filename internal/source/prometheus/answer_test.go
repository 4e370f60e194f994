package prometheus

import (
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// FuzzAnswer checks that no answer makes the collector panic, or store a sample that is negative or absurdly large.
func FuzzAnswer(f *testing.F) {
	for _, values := range []string{
		`[[1772409900,"0.5"],[1772410200.001,"1e9"]]`, `[[1772409900,"NaN"],[1e300,"1"],[-5,"+Inf"],[1772409900,"-1"]]`,
		`[ [1772409900, "\u0031"] ]`, `[[1,"2"],[3]]`, `[[1,"]"]]`, `[["1","2"]]`, `[[1,"2","3"]]`, `[[]]`, `[]`, `null`,
	} {
		const labels = `{"namespace":"a","pod":"b","container":"c"}`
		f.Add([]byte(`{"status":"success","data":{"result":[{"metric":` + labels + `,"value":[1,"2"],"values":` + values + `}]}}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		a, err := parseAnswer(body)
		if err != nil {
			return
		}
		grid := usage.Grid{Start: time.Unix(1772409900, 0), Step: 5 * time.Minute, Steps: 3}
		c := &collector{Store: &Store{Client: &Client{}}, batch: newBatch(grid)}
		c.usageLabels = containerLabels{"namespace", "pod", "container"}
		c.stateLabels = c.usageLabels
		for _, s := range a.Data.Result {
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
