// Package metrics serves the controller's and the agent's metrics.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Listen binds an address, and returns a function that serves /metrics on it until a context ends. If the address is
// empty, that function does nothing.
func Listen(address string, from prometheus.Gatherer) (serve func(context.Context) error, err error) {
	if address == "" {
		return func(context.Context) error { return nil }, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(from, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })() // The process is ending, so the error does not matter.
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving metrics: %w", err)
		}
		return nil
	}, nil
}

// Family describes a metric whose values a collector computes at each scrape.
type Family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge returns a gauge with the given name after the prefix "plimsoll_".
func Gauge(name, help string, labels ...string) Family {
	return Family{prometheus.NewDesc("plimsoll_"+name, help, labels, nil), prometheus.GaugeValue}
}

// Counter returns a counter with the given name after the prefix "plimsoll_".
func Counter(name, help string, labels ...string) Family {
	return Family{Gauge(name, help, labels...).desc, prometheus.CounterValue}
}

// Send emits one series.
func (f Family) Send(to chan<- prometheus.Metric, value float64, labels ...string) {
	to <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

// InBaseUnits returns an amount in cores or in bytes.
func InBaseUnits(r cluster.Resource, amount int64) float64 {
	if r == cluster.CPU {
		return float64(amount) / cluster.Core
	}
	return float64(amount)
}

// Flag returns 1 for true and 0 for false.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
