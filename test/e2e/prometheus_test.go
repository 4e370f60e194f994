package e2e

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/test/lab"
)

const podsYAML = `apiVersion: v1
kind: PodList
items:
  - {metadata: {name: web, namespace: a}, spec: &spec {nodeName: n1, containers: [{name: app, resources: {requests: {cpu: 2}}}]}}
  - {metadata: {name: web, namespace: b}, spec: *spec}
`

// small is two pods, each with three days of flat usage in a real Prometheus.
type small struct {
	*testing.T
	lab   *lab.Lab
	store *lab.Store
	pods  string
}

func newSmall(t *testing.T, flags ...string) *small {
	t.Helper()
	s := &small{T: t, lab: lab.ForTest(t, lab.Prometheus), pods: writeFile(t, "pods.yaml", podsYAML)}
	s.store = must(s.lab.StartPrometheus(t.Context(), flags...))(t)
	return s
}

// record writes half a core and 100 MiB, times scale, under the labels. It runs a little into the future.
func (s *small) record(labels lab.Labels, namespaceLabel string, scale float64) {
	began := time.Now().Add(-75 * time.Hour).Truncate(time.Minute)
	for _, namespace := range []string{"a", "b"} {
		cpu, memory := lab.Series{Labels: labels.With(namespaceLabel, namespace, "__name__", prometheus.CPUMetric)}, lab.Series{}
		memory.Labels = cpu.Labels.With("__name__", prometheus.MemoryMetric)
		for at := began; time.Until(at) < 9*time.Minute; at = at.Add(time.Minute) {
			cpu.Samples = append(cpu.Samples, lab.Sample{Time: at, Value: scale * at.Sub(began).Seconds() / 2})
			memory.Samples = append(memory.Samples, lab.Sample{Time: at, Value: scale * (100 << 20)})
		}
		check(s, s.store.Write(s.Context(), []lab.Series{cpu, memory, {Labels: memory.Labels.With("__name__", "container_memory_rss"), Samples: []lab.Sample{{Time: time.Now().Add(-time.Hour), Value: 60 << 20}}}}))
	}
}

func (s *small) recordUsual() *small {
	s.record(lab.Labels{"pod": "web", "container": "app"}, "namespace", 1)
	return s
}

func (s *small) args(command, url string, more ...string) []string {
	return append([]string{command, "-f", s.pods, "--history", "3d", "--prometheus", url}, more...)
}

// expectWhole requires every sample of both pods.
func (s *small) expectWhole(report *v1alpha1.Report) {
	s.Helper()
	got := fmt.Sprint(report.Total.CPU.P99, report.Total.Memory.Peak, report.Coverage.Sampled, report.Coverage.Series)
	if diff := cmp.Diff("1 200Mi 1 2", got); diff != "" || report.Coverage.To.Sub(report.Coverage.From) < 72*time.Hour {
		s.Errorf("%s%+v", diff, report.Coverage)
	}
}

func (s *small) proxy(intercept interceptor) string {
	server := inFrontOf(s.T, s.store.URL, nil, intercept)
	server.Start()
	return server.URL
}

func TestQueriesSplitUnderASampleLimit(t *testing.T) {
	t.Parallel()
	s := newSmall(t, "--query.max-samples=40").recordUsual()
	s.expectWhole(document[v1alpha1.Report](t, s.args("report", s.store.URL)...))

	s = newSmall(t, "--query.max-samples=2").recordUsual()
	_, stderr := plimsoll(t, 2, s.args("report", s.store.URL)...)
	contains(t, stderr, "too many samples")
}

func TestPodsThatAreGoneCountAtTheirRequests(t *testing.T) {
	t.Parallel()
	s := newSmall(t).recordUsual()
	s.record(lab.Labels{"pod": "build", "container": "app"}, "namespace", 0.1)
	nodes := writeFile(t, "nodes.yaml", `{apiVersion: v1, kind: NodeList, items: [
  {metadata: {name: n1}, status: &status {allocatable: {cpu: 8, memory: 16Gi, pods: 110}}},
  {metadata: {name: n2}, status: *status}, {metadata: {name: n3}, status: *status}, {metadata: {name: n4}, status: *status}]}`)
	args := s.args("plan", s.store.URL, "-f", nodes, "--policy", writeFile(t, "policy.yaml", "nodes: {survive: none}"))
	if plan := document[v1alpha1.Plan](t, args...); plan.After.Nodes != 1 || plan.Rehearsal.Verdict != v1alpha1.VerdictNotEnoughData {
		t.Errorf("without kube-state-metrics it keeps %d nodes, and is %+v", plan.After.Nodes, plan.Rehearsal.Judgement)
	}

	var state []lab.Series
	for _, namespace := range []string{"a", "b"} {
		labels := lab.Labels{"namespace": namespace, "container": "app"}
		requests := lab.Series{Labels: labels.With("__name__", "kube_pod_container_resource_requests", "pod", "build", "resource", "cpu")}
		restarts := lab.Series{Labels: labels.With("__name__", prometheus.RestartsMetric, "pod", "web")}
		for hour := range 76 {
			at := time.Now().Add(time.Duration(hour-75) * time.Hour)
			requests.Samples = append(requests.Samples, lab.Sample{Time: at, Value: 7})
			restarts.Samples = append(restarts.Samples, lab.Sample{Time: at})
		}
		state = append(state, requests, restarts, lab.Series{Labels: restarts.Labels.With("pod", "build"), Samples: restarts.Samples})
	}
	check(t, s.store.Write(t.Context(), state))
	if plan := document[v1alpha1.Plan](t, args...); plan.After.Nodes != 3 || plan.Rehearsal.Verdict != v1alpha1.VerdictSafe {
		t.Errorf("with two builds of 7 CPUs it keeps %d nodes, and is %+v", plan.After.Nodes, plan.Rehearsal.Judgement)
	}
}

func TestTooManyRequestsIsRetried(t *testing.T) {
	t.Parallel()
	s := newSmall(t).recordUsual()
	var requests atomic.Int32
	s.expectWhole(document[v1alpha1.Report](t, s.args("report", s.proxy(func(w http.ResponseWriter, _ *http.Request) bool {
		if requests.Add(1)%10 != 0 {
			return false
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}))...))
	// There are at most 17 queries for each day, however many containers there are. Three probes
	// come before them, and three queries about nodes and prices after. One in ten is sent again.
	if n := requests.Load(); n < 10 || n > (3*17+3+3)*10/9 {
		t.Errorf("sent %d requests", n)
	}
}

func TestPartialAnswersAreGaps(t *testing.T) {
	t.Parallel()
	s := newSmall(t).recordUsual()
	// The second day's OOM kills are partial, and again when they are retried.
	var killQueries atomic.Int32
	report := document[v1alpha1.Report](t, s.args("report", s.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.FormValue("query"), prometheus.EndReasonMetric) || killQueries.Add(1)/2 != 1 {
			return false
		}
		_, err := fmt.Fprint(w, `{"status": "success", "warnings": ["a store is down"], "data": {"result": []}}`)
		return err == nil
	}))...)
	if sampled := report.Coverage.Sampled; sampled < 0.66 || sampled > 0.67 {
		t.Errorf("%g of the steps have samples, want two days of three", sampled)
	}
	contains(t, strings.Join(report.Warnings, " "), "partial answers")
}

func TestCollectResumesAfterPrometheusDies(t *testing.T) {
	t.Parallel()
	s := newSmall(t).recordUsual()
	var memoryQueries atomic.Int32
	var store atomic.Pointer[lab.Store]
	store.Store(s.store)
	url := s.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.FormValue("query"), "max_over_time("+prometheus.MemoryMetric) && memoryQueries.Add(1) == 3 {
			s.store.Stop()
		}
		if store.Load() == s.store {
			return false
		}
		inFrontOf(t, store.Load().URL, nil, func(http.ResponseWriter, *http.Request) bool { return false }).Config.Handler.ServeHTTP(w, r)
		return true
	})
	out := filepath.Join(t.TempDir(), "out.snapshot")
	plimsoll(t, 0, "collect", "-f", s.pods, "--out", out)
	earlier := must(os.ReadFile(out))(t)
	_, stderr := plimsoll(t, 2, s.args("collect", url, "--out", out)...)
	contains(t, stderr, "stopped answering", "the same command will resume")
	if beside := must(os.ReadDir(filepath.Dir(out)))(t); len(beside) != 1 || !bytes.Equal(must(os.ReadFile(out))(t), earlier) {
		t.Fatalf("the failed run left %v", beside)
	}

	store.Store(must(s.lab.StartPrometheus(t.Context()))(t))
	before := memoryQueries.Load()
	_, stderr = plimsoll(t, 0, s.args("collect", url, "--out", out)...)
	contains(t, stderr, "Resuming from")
	if asked := memoryQueries.Load() - before; asked > 2 {
		t.Errorf("the second run asked for %d days, and only one was missing", asked)
	}
	s.expectWhole(document[v1alpha1.Report](t, "report", "-f", out))
	stdout, _ := plimsoll(t, 0, "explain", "workload", "a/web", "-f", out)
	contains(t, stdout, "Without page cache, memory peaks at 60Mi")
}

func TestCredentials(t *testing.T) {
	s := newSmall(t).recordUsual()
	const secret = "sesame"
	file := writeFile(t, "secret", secret+"\n")
	t.Setenv("AWS_ACCESS_KEY_ID", "example")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	basic := func(r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		return user == "me" && password == secret
	}
	for name, tt := range map[string]struct {
		user   string
		flags  []string
		admits func(*http.Request) bool
	}{
		"bearer":       {"", []string{"--prometheus-token-file", file}, func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+secret }},
		"basic":        {"", []string{"--prometheus-username", "me", "--prometheus-password-file", file}, basic},
		"basic in URL": {"me:" + secret + "@", nil, basic},
		"tenant":       {"", []string{"--prometheus-header", "X-Scope-OrgID: " + secret}, func(r *http.Request) bool { return r.Header.Get("X-Scope-OrgID") == secret }},
		"SigV4": {"", []string{"--prometheus-sigv4-region", "eu-west-1"}, func(r *http.Request) bool {
			return strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/aps/aws4_request")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var refuse atomic.Bool
			server := inFrontOf(t, s.store.URL, nil, func(w http.ResponseWriter, r *http.Request) bool {
				path, prefixed := strings.CutPrefix(r.URL.Path, "/prefix")
				r.URL.Path = path
				if refuse.Load() || !prefixed || !tt.admits(r) {
					http.Error(w, fmt.Sprint(r.Header), http.StatusUnauthorized)
					return true
				}
				return false
			})
			server.StartTLS()
			args := s.args("report", strings.Replace(server.URL, "//", "//"+tt.user, 1)+"/prefix", tt.flags...)
			_, untrusted := plimsoll(t, 2, args...)
			contains(t, untrusted, "--prometheus-ca")

			args = append(args, "--prometheus-ca", writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
			s.expectWhole(document[v1alpha1.Report](t, args...))
			refuse.Store(true)
			if _, refused := plimsoll(t, 2, args...); !strings.Contains(refused, "401") || strings.Contains(untrusted+refused, secret) {
				t.Errorf("want a 401 and no secret in: %s%s", untrusted, refused)
			}
		})
	}
}

func TestLabelDialects(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		labels    lab.Labels
		namespace string
		// flags are needed if without them there is this refusal.
		flags   []string
		refusal string
	}{
		"before 1.16": {labels: lab.Labels{"pod_name": "web", "container_name": "app"}, namespace: "namespace"},
		"cri-dockerd": {labels: lab.Labels{"pod": "web"}, namespace: "namespace"},
		"renamed": {lab.Labels{"k8s_pod": "web", "k8s_container": "app"}, "k8s_ns",
			[]string{"--prometheus-label", "namespace=k8s_ns,pod=k8s_pod,container=k8s_container"}, "one series has: k8s_container, k8s_ns, k8s_pod"},
		"two clusters": {lab.Labels{"pod": "web", "container": "app", "cluster": "prod"}, "namespace",
			[]string{"--prometheus-cluster", "prod"}, `several clusters ("prod", "test")`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSmall(t)
			_, stderr := plimsoll(t, 2, s.args("report", s.store.URL)...)
			contains(t, stderr, "it has no "+prometheus.MemoryMetric)
			s.record(tt.labels, tt.namespace, 1)
			if tt.labels["cluster"] != "" {
				s.record(tt.labels.With("cluster", "test"), tt.namespace, 5)
			}
			if tt.refusal != "" {
				_, stderr := plimsoll(t, 2, s.args("report", s.store.URL)...)
				contains(t, stderr, tt.refusal)
			}
			s.expectWhole(document[v1alpha1.Report](t, s.args("report", s.store.URL, tt.flags...)...))
		})
	}
}
