package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/test/lab"
)

// collect reads a fortnight, and then a quarter of that, from a real Prometheus.
func (b *bench) collect(ctx context.Context) error {
	c := large.New(large.Size{Nodes: 40, Pods: 1200, Daemons: 3}).Place()
	store, err := b.StartPrometheus(ctx)
	if err != nil {
		return err
	}
	scrape := lab.Scrape{History: c.History(days), End: time.Now().Truncate(5 * time.Minute)}
	if err := errors.Join(store.Load(ctx, scrape), b.writeObjects("cluster.json", c)); err != nil {
		return err
	}
	run := func(hours int) (cost, error) {
		return measure(b.command(ctx, binary(), "collect", "-f", "cluster.json", "--prometheus", store.URL, "--history", fmt.Sprint(hours, "h"), "--out", "snapshot"))
	}
	whole, err := run(24 * days)
	answering, metricsErr := secondsAnswering(store)
	quarter, quarterErr := run(24 * days / 4)
	if err := errors.Join(err, metricsErr, quarterErr); err != nil {
		return err
	}
	atMost("collect, s / Prometheus answering", whole.seconds, answering, 1.5)
	atMost("  MiB / a quarter of the history", whole.mib, quarter.mib, 1.2)
	return nil
}

// secondsAnswering is Prometheus's own account of the time in its query handlers.
func secondsAnswering(store *lab.Store) (seconds float64, err error) {
	response, err := http.Get(store.URL + "/metrics")
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	for _, series := range families["prometheus_http_request_duration_seconds"].GetMetric() {
		if handler := series.GetLabel()[0].GetValue(); handler == "/api/v1/query" || handler == "/api/v1/query_range" {
			seconds += series.GetHistogram().GetSampleSum()
		}
	}
	return seconds, errors.Join(err, response.Body.Close())
}
