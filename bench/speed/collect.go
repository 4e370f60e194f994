package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/test/lab"
)

// collect reads a fortnight, a quarter of that, and a day's refresh from a real Prometheus.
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
	run := func(hours int, out string) (cost, error) {
		return measure(b.command(ctx, binary(), "collect", "-f", "cluster.json", "--prometheus", store.URL, "--history", fmt.Sprint(hours, "h"), "--out", out))
	}
	whole, err := run(24*days, "whole.snapshot")
	answering, metricsErr := secondsAnswering(store)
	quarter, quarterErr := run(24*days/4, "quarter.snapshot")
	if err := errors.Join(err, metricsErr, quarterErr); err != nil {
		return err
	}
	if err := dropLastDay(filepath.Join(b.Dir, "whole.snapshot"), filepath.Join(b.Dir, "yesterday.snapshot"), &c.Objects); err != nil {
		return err
	}
	refresh, err := run(24*days, "yesterday.snapshot")
	if err != nil {
		return err
	}
	atMost("collect, s / Prometheus answering", whole.seconds, answering, 1.5)
	atMost("  MiB / a quarter of the history", whole.mib, quarter.mib, 1.2)
	atMost("  daily refresh, s / a full read", refresh.seconds, whole.seconds, 0.2)
	return nil
}

// dropLastDay copies a snapshot as it would have been a day earlier.
func dropLastDay(from, to string, objects *cluster.Objects) error {
	whole, err := snapshot.Open(from, from)
	if err != nil {
		return err
	}
	earlier, err := snapshot.Append(to)
	if err != nil {
		return errors.Join(err, whole.Close())
	}
	grid := whole.Grid()
	objects.Provenance = whole.Provenance()
	return errors.Join(earlier.WriteSteps(whole, 0, grid.Steps-grid.StepsIn(24*time.Hour)), earlier.WriteObjects(objects), earlier.Close(), whole.Close())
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
