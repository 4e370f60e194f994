package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/test/lab"
)

// writeLog lists a controller's writes, but for those that keep it the leader, and its Events.
type writeLog struct {
	mu     sync.Mutex
	writes []string
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (l *writeLog) watch(config *rest.Config) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			routine := strings.Contains(r.URL.Path, "/leases") || strings.Contains(r.URL.Path, "/events")
			if err == nil && response.StatusCode < http.StatusMultipleChoices && r.Method != http.MethodGet && !routine && !r.URL.Query().Has("dryRun") {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.writes = append(l.writes, strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/apis/plimsoll.dev/v1alpha1/"), "/api/v1/"))
			}
			return response, err
		})
	})
	return config
}

func (l *writeLog) take() (writes []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	writes, l.writes = l.writes, nil
	slices.Sort(writes)
	return writes
}

func TestAThousandNodes(t *testing.T) {
	t.Parallel()
	cp := must(lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Helm).StartControlPlane(t.Context(), lab.MutatingPolicies()...))(t)
	c := &colocation{Site: lab.NewSite(t, cp), cp: cp, options: &controller.Options{}}
	c.Check(cp.InstallChart(t.Context(), "--set=overcommit.enabled=true"))
	fleet, log := &lab.Fleet{API: c.API, Nodes: 1000, PodsPer: 1}, &writeLog{}
	c.Check(fleet.Create(t.Context()))
	start := func() (stop func()) {
		c.options.MetricsAddress = freeAddress(t)
		return c.startControllerWith(freeAddress(t), log.watch(c.configFor("plimsoll-controller", "")))
	}
	// A node's use shows in the metrics once the leader has acted on its report.
	round := func(number, hot int) {
		shown := func(context.Context) error {
			text, err := scrape(c.options.MetricsAddress)
			for i := hot; i < fleet.Nodes && err == nil; i++ {
				if want := fmt.Sprintf("usage{node=%q,pool=\"fleet\",resource=\"cpu\"} %g\n", fleet.Name(i), float64(8000+10*((i+7*number)%100))/1000); !text[want] {
					err = fmt.Errorf("the metrics lack %s", want)
				}
			}
			return err
		}
		must(fleet.ReportUntil(t.Context(), number, hot, func(ctx context.Context) error {
			return errors.Join(lab.Eventually(ctx, shown), fleet.Settled(ctx, hot))
		}))(t)
	}
	heats := func(node string) []string {
		return []string{"colocationnodes/" + node + "/status", "nodes/" + node, "onlinepools/fleet/status"}
	}

	stop := start()
	round(0, 0)
	t.Logf("Taking the nodes on took %d writes.", len(log.take()))
	round(1, 1)
	if diff := gocmp.Diff(heats("node-0000"), log.take()); diff != "" {
		t.Errorf("a thousand reports, of which one is news, bring these writes:\n%s", diff)
	}

	before, heat := c.OnlinePool(lab.FleetPool).Status.Overcommit, c.ColocationNode("node-0000").Status.Heat
	stop()
	start()
	round(2, 2)
	if diff := gocmp.Diff(heats("node-0001"), log.take()); diff != "" {
		t.Errorf("the same under a new leader brings these:\n%s", diff)
	}
	if diff := gocmp.Diff(before, c.OnlinePool(lab.FleetPool).Status.Overcommit) + gocmp.Diff(heat, c.ColocationNode("node-0000").Status.Heat); diff != "" {
		t.Errorf("the new leader has lost something:\n%s", diff)
	}
}

func fetchMetrics(address string) ([]byte, error) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	return io.ReadAll(response.Body)
}

// scrape returns the lines of the metrics of nodes, without their prefix.
func scrape(address string) (map[string]bool, error) {
	text, err := fetchMetrics(address)
	lines := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		lines[strings.TrimPrefix(line, "plimsoll_node_")] = true
	}
	return lines, err
}
