// Package monitoring tests the chart's alert rules, and what it makes for the Prometheus operator and Grafana.
package monitoring
