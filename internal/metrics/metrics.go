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

// Listen takes an address, and returns what serves /metrics on it until a context ends. With no address that does nothing.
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
		defer context.AfterFunc(ctx, func() { _ = server.Close() })() // there is nothing to do about its error
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving metrics: %w", err)
		}
		return nil
	}, nil
}

// Family is a metric that a collector works out when it is scraped.
type Family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge returns the family plimsoll_NAME.
func Gauge(name, help string, labels ...string) Family {
	return Family{prometheus.NewDesc("plimsoll_"+name, help, labels, nil), prometheus.GaugeValue}
}

// Counter returns the family plimsoll_NAME.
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

// Flag returns 1 or 0.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
