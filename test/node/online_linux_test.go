package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/test/lab"
)

// overcommitted gives the node's two CPUs a third, and a reservation on it to the pod "extra".
func overcommitted(s *site) {
	// A node is hot from 1%, and busy never.
	s.CreateOnlinePool("general", `{"nodeSelector": {}, "mode": "Enforce", "overcommit": {"cpu": 1.5, "busyPercent": 100, "busyFor": "1h"},
		"hotNodes": {"window": "3s", "memory": {"hotAbovePercent": 2, "coolBelowPercent": 1}, "moves": {"after": "1h"}}}`)
	s.AwaitAdvertised(lab.NodeName, "3")
	s.Reserve("extra", `{"requests": {"cpu": "600m"}, "owners": {"namespace": "default"}}`)
	s.Await(func() error {
		var pods corev1.PodList
		s.Check(s.API.List(s.Context(), &pods, client.HasLabels{v1alpha1.ReservationLabel}))
		if len(pods.Items) != 1 || pods.Items[0].Status.Phase != corev1.PodRunning {
			return fmt.Errorf("no placeholder runs: %+v", pods.Items)
		}
		return nil
	})
	s.startOnline(workload("extra", "600m/-", "600m/-"))
	s.AwaitReservation("extra", v1alpha1.ReservationUsed)

	s.AwaitEvent(lab.NodeName, "NodeHot")
	report := s.ColocationNode(lab.NodeName).Status.Agent
	at := slices.IndexFunc(report.Online.Pods, func(p v1alpha1.PodUse) bool { return p.Name == "db" })
	if at < 0 || report.Online.Pods[at].Use.Memory.Value() < 120*cluster.MiB || report.PinsCPUs == nil || *report.PinsCPUs {
		s.Errorf("the agent reports %+v, and %+v", report, report.Online)
	}
}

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

func monitored(s *site) {
	store, err := lab.ForTest(s.TB, lab.Prometheus).StartScraping(s.Context(), s.scrapeConfig())
	s.Check(err)
	asker, err := prometheus.New(store.URL, prometheus.Options{})
	s.Check(err)
	read := func(path ...string) []byte {
		text, err := os.ReadFile(filepath.Join(append([]string{lab.Root()}, path...)...))
		s.Check(err)
		return text
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	s.Check(json.Unmarshal(read("charts", "plimsoll", "files", "plimsoll.json"), &dashboard))
	queries := map[string]bool{
		`plimsoll_node_overcommit_ratio{resource="cpu"} == 1.5`: true, `plimsoll_node_allocatable{resource="cpu"} == 2`: true,
		`plimsoll_node_commitment_ratio{resource="cpu"} > 1.29`: true, `plimsoll_reservations{phase="Used"} == 1`: true,
		`plimsoll_agent_cpu_throttled_periods_total{class="online"} > 0`: true,
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[strings.NewReplacer("$pool", "general", "$__rate_interval", "1m").Replace(target.Expr)] = true
		}
	}
	documented := regexp.MustCompile(`plimsoll_\w+`).FindAllString(string(read("docs", "monitoring.md")), -1)
	for _, name := range documented {
		queries[name] = true
	}

	s.order(s.Pod("extra"), "spin 1")
	s.Logf("%d queries must have data.", len(queries))
	s.Await(func() (lacking error) {
		for _, query := range slices.Sorted(maps.Keys(queries)) {
			if _, err := asker.Highest(s.Context(), query, time.Now()); err != nil {
				lacking = errors.Join(lacking, fmt.Errorf("%s: %w", query, err))
			}
		}
		return lacking
	})
	s.order(s.Pod("extra"), "spin 0")
	others, err := asker.Firing(s.Context(), fmt.Sprintf(`{__name__=~"plimsoll_.+", __name__!~%q}`, strings.Join(documented, "|")), time.Now())
	if err != nil || others != "" {
		s.Errorf("a metric is not documented: %s (%v)", others, err)
	}
}

// needed is what the node's pods request, which is more than it has, and the room for a second pod of the agent's DaemonSet.
func (s *site) needed() string {
	s.Helper()
	var pods corev1.PodList
	s.Check(s.API.List(s.Context(), &pods))
	var millicores int64
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning {
			request := pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			millicores += request
			if strings.HasPrefix(pod.Name, "plimsoll-agent") {
				millicores += request
			}
		}
	}
	if millicores <= 2*cluster.Core {
		s.Fatalf("the pods request only %dm", millicores)
	}
	return cluster.CPU.Quantity(millicores).String()
}

func loweredRatio(s *site) {
	s.SetOnlinePool("general", `{"overcommit": {"cpu": 1}}`)
	s.AwaitAdvertised(lab.NodeName, s.needed())
	s.AwaitBlocked(lab.NodeName, true)
	s.restartKubelet()
	s.AwaitAdvertised(lab.NodeName, s.needed())
}

func uninstallWhileOvercommitted(s *site) {
	s.Check(s.cluster.Helm(s.Context(), "uninstall", "plimsoll", "--wait"))
	s.AwaitEvent(lab.NodeName, "OvercommitStays: The MutatingAdmissionPolicy plimsoll-overcommit stays")
	s.AwaitBlocked(lab.NodeName, false)
	s.colocated = false
	s.restartKubelet()
	for _, name := range *s.online {
		s.unharmed(name)
	}

	*s.online = slices.DeleteFunc(*s.online, func(name string) bool { return name == "extra" })
	s.remove("extra")
	s.Check(lab.Lacks(s.plimsoll("controller", "uninstall"), "Colocation is undone"))
	s.AwaitAdvertised(lab.NodeName, "2")
	s.nothingLeft()
}
