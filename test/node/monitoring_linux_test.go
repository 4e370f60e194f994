package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/test/lab"
)

// scrapeConfig has the endpoints that the chart's ServiceMonitor selects. The lab's Prometheus is built without discovery.
func (s *site) scrapeConfig() string {
	s.Helper()
	var found discoveryv1.EndpointSliceList
	s.Check(s.API.List(s.Context(), &found, client.MatchingLabels{"app.kubernetes.io/component": "metrics"}))
	var targets []string
	for _, slice := range found.Items {
		for _, endpoint := range slice.Endpoints {
			if len(slice.Ports) > 0 {
				targets = append(targets, fmt.Sprintf(`"%s:%d"`, endpoint.Addresses[0], *slice.Ports[0].Port))
			}
		}
	}
	if len(targets) != 2 {
		s.Fatalf("the Service has the endpoints %v, and not the controller and the agent", targets)
	}
	return "scrape_configs: [{job_name: plimsoll, scrape_interval: 3s, static_configs: [{targets: [" + strings.Join(targets, ", ") + "]}]}]"
}

func (s *site) readFile(path ...string) []byte {
	s.Helper()
	text, err := os.ReadFile(filepath.Join(append([]string{lab.Root()}, path...)...))
	s.Check(err)
	return text
}

func (s *site) metricsIn(page string) []string {
	return regexp.MustCompile(`plimsoll_\w+`).FindAllString(string(s.readFile("docs", page)), -1)
}

// requireData starts a Prometheus. It waits until there is data for each query of a dashboard, each metric on a page of the
// manual, and each further query. It then requires that every metric that is served is in the manual.
func (s *site) requireData(config, dashboardFile, page string, queries ...string) {
	s.Helper()
	store, err := lab.ForTest(s.TB, lab.Prometheus).StartScraping(s.Context(), config)
	s.Check(err)
	asker, err := prometheus.New(store.URL, prometheus.Options{})
	s.Check(err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	s.Check(json.Unmarshal(s.readFile("charts", "plimsoll", "files", dashboardFile), &dashboard))
	variables := strings.NewReplacer("$pool", "general", "$autosizer", "all", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	queries = append(queries, s.metricsIn(page)...)
	s.Await(func() (lacking error) {
		for _, query := range queries {
			if _, err := asker.Highest(s.Context(), query, time.Now()); err != nil {
				lacking = errors.Join(lacking, fmt.Errorf("%s: %w", query, err))
			}
		}
		return lacking
	})

	documented := strings.Join(slices.Concat(s.metricsIn("monitoring.md"), s.metricsIn("autosizer.md")), "|")
	others, err := asker.Firing(s.Context(), fmt.Sprintf(`{__name__=~"plimsoll_.+", __name__!~%q}`, documented), time.Now())
	if err != nil || others != "" {
		s.Errorf("a metric is not documented: %s (%v)", others, err)
	}
}
