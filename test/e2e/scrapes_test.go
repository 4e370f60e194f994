package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/test/lab"
)

// scrapes writes single series into a real Prometheus. Its times are how long ago something happened.
type scrapes struct {
	*small
	now time.Time
}

func newScrapes(t *testing.T) scrapes {
	t.Helper()
	// The clock starts at the last step that a collection reads, which is one step earlier during a step's first minute.
	lastStep := prometheus.Window(time.Now(), 5*time.Minute, 5*time.Minute).Start
	return scrapes{newSmall(t), lastStep}
}

func (s scrapes) write(metric string, labels lab.Labels, from, to, every time.Duration, value func(ago time.Duration) float64) {
	s.Helper()
	series := lab.Series{Labels: labels.With("__name__", metric)}
	for ago := from; ago >= to; ago -= every {
		series.Samples = append(series.Samples, lab.Sample{Time: s.now.Add(-ago), Value: value(ago)})
	}
	check(s, s.store.Write(s.Context(), []lab.Series{series}))
}

func containerOf(pod string) lab.Labels {
	return lab.Labels{"namespace": "a", "pod": pod, "container": "app"}
}

// run records a container that uses some cores and 100 MiB.
func (s scrapes) run(pod string, from, to, every time.Duration, cores func(ago time.Duration) float64) {
	s.Helper()
	s.write(prometheus.MemoryMetric, containerOf(pod), from, to, every, constant(100<<20))
	spent := 0.0
	s.write(prometheus.CPUMetric, containerOf(pod), from, to, every, func(ago time.Duration) float64 {
		spent += cores(ago) * every.Seconds()
		return spent
	})
}

func constant(value float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return value }
}

// collected is what a snapshot holds of one pod.
type collected struct {
	Kills   float32
	Record  usage.KillRecord
	PeakCPU float32
	Samples int
}

func (s scrapes) collect(url string, flags ...string) map[string]collected {
	s.Helper()
	out := filepath.Join(s.TempDir(), "out.snapshot")
	plimsoll(s.T, 0, s.args("collect", url, append(flags, "--out", out)...)...)
	return readCollected(s.T, out)
}

func readCollected(tb testing.TB, path string) map[string]collected {
	tb.Helper()
	history := must(snapshot.Open(path, path))(tb)
	pods := map[string]collected{}
	check(tb, history.Scan(0, history.Grid().Steps, func(b usage.Block) {
		for _, row := range b.Rows {
			series := history.Series()[row.Series]
			pod := pods[series.Pod]
			pod.Record = series.Kills
			for i, cpu := range row.Use[cluster.CPU] {
				if !usage.IsGap(cpu) {
					pod.PeakCPU = max(pod.PeakCPU, cpu)
					pod.Samples++
				}
				if row.OOMKills != nil && row.OOMKills[i] > 0 {
					pod.Kills += row.OOMKills[i]
				}
			}
			pods[series.Pod] = pod
		}
	}))
	check(tb, history.Close())
	return pods
}

func TestEveryKindOfKillIsCountedOnce(t *testing.T) {
	t.Parallel()
	const start, kill, end = 10 * time.Hour, 5*time.Hour + 2*time.Minute, time.Hour
	for dialect, rename := range map[string]func(pod string) lab.Labels{
		"with honor_labels": containerOf,
		"without": func(pod string) lab.Labels {
			return lab.Labels{
				"exported_namespace": "a", "exported_pod": pod, "exported_container": "app",
				"namespace": "monitoring", "pod": "state-0", "container": "state",
			}
		},
		"with only the namespace renamed": func(pod string) lab.Labels {
			return containerOf(pod).With("exported_namespace", "a", "namespace", "monitoring")
		},
	} {
		t.Run(dialect, func(t *testing.T) {
			s := newScrapes(t)
			// record runs a pod whose count of restarts rises to 1 at some time.
			record := func(pod, family string, restart time.Duration) {
				s.run(pod, start, end, time.Minute, constant(0.1))
				s.write(family+"_status_restarts_total", rename(pod), start, end, time.Minute, func(ago time.Duration) float64 {
					if ago <= restart {
						return 1
					}
					return 0
				})
			}
			reason := func(pod, metric, reason string, from, to time.Duration) {
				s.write(metric, rename(pod).With("reason", reason), from, to, time.Minute, constant(1))
			}
			record("web", "kube_pod_container", 0)
			record("restarted", "kube_pod_container", kill)
			reason("restarted", prometheus.EndReasonMetric, "OOMKilled", kill+4*time.Minute, kill+time.Minute)
			reason("restarted", prometheus.ReasonMetric, "OOMKilled", kill, end)
			record("sidecar", "kube_pod_init_container", kill)
			reason("sidecar", "kube_pod_init_container_status_last_terminated_reason", "OOMKilled", kill, end)
			record("job", "kube_pod_container", 0)
			reason("job", prometheus.EndReasonMetric, "OOMKilled", kill, end)
			record("at-start", "kube_pod_container", start)
			reason("at-start", prometheus.ReasonMetric, "OOMKilled", start, end)
			record("crashed", "kube_pod_container", kill)
			reason("crashed", prometheus.ReasonMetric, "Error", kill, end)
			record("no-reason", "kube_pod_container", kill)
			s.run("unwatched", start, end, time.Minute, constant(0.1))

			got := map[string]string{}
			for pod, seen := range s.collect(s.store.URL) {
				got[pod] = fmt.Sprint(seen.Kills, " ", seen.Record)
			}
			want := map[string]string{
				"web": "0 recorded", "restarted": "1 recorded", "sidecar": "1 recorded", "job": "1 recorded", "at-start": "1 recorded",
				"crashed": "0 recorded", "no-reason": "0 unexplained", "unwatched": "0 missing",
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDoctorRequiresThatKillsJoinToPods(t *testing.T) {
	t.Parallel()
	s := newScrapes(t)
	doctor := func() string {
		stdout, _ := plimsoll(t, 1, "doctor", "--prometheus", s.store.URL) // There is no cluster, so one check always fails.
		return stdout
	}
	s.run("web", time.Hour, 0, time.Minute, constant(0.1))
	s.write(prometheus.RestartsMetric, lab.Labels{"namespace": "monitoring", "pod": "state-0", "container": "state"}, time.Hour, 0, time.Minute, constant(0))
	contains(t, doctor(), "failed metric: "+prometheus.RestartsMetric+" names no container whose usage is measured", "honorLabels")
	s.write(prometheus.RestartsMetric, containerOf("web"), time.Hour, 0, time.Minute, constant(0))
	contains(t, doctor(), "ok metric: "+prometheus.RestartsMetric+" names 1 of the 1 containers")
}

func TestBriefPodsKeepTheirOwnCPUAndLeaveOthers(t *testing.T) {
	t.Parallel()
	s := newScrapes(t)
	s.run("web", 6*time.Hour, 0, 30*time.Second, func(ago time.Duration) float64 {
		if ago%time.Hour < 5*time.Minute {
			return 2
		}
		return 0.1
	})
	// They start at every offset within a step, so that some straddle two.
	const jobs = 20
	for i := range jobs {
		start := time.Duration(i+1) * (5*time.Minute + 15*time.Second)
		s.run(fmt.Sprint("job", i), start, start-time.Minute, 30*time.Second, constant(3))
	}
	pods := s.collect(s.store.URL)
	for name, pod := range pods {
		want := float32(3000)
		if name == "web" {
			want = 2000
		}
		if pod.PeakCPU < 0.98*want || pod.PeakCPU > 1.02*want {
			t.Errorf("%s peaks at %g millicores, want %g", name, pod.PeakCPU, want)
		}
	}
	if len(pods) != jobs+1 {
		t.Errorf("got %d pods", len(pods))
	}
}

// Google's service cannot be run here, so a proxy gives the answer that its users have reported.
func TestAStoreThatRefusesOtherStoresParameters(t *testing.T) {
	t.Parallel()
	s := newSmall(t).recordUsual()
	var refusals atomic.Int32
	url := s.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		for name := range r.URL.Query() {
			if !slices.Contains([]string{"query", "time", "start", "end", "step"}, name) {
				refusals.Add(1)
				http.Error(w, `{"error": {"code": 400, "message": "Unknown name `+name+`", "status": "INVALID_ARGUMENT"}}`, http.StatusBadRequest)
				return true
			}
		}
		return false
	})
	s.expectWhole(document[v1alpha1.Report](t, s.args("report", url)...))
	if n := refusals.Load(); n != 1 {
		t.Errorf("it was refused %d times, want once", n)
	}
}

func TestCollectFetchesOnlyWhatItsSnapshotLacks(t *testing.T) {
	t.Parallel()
	s := newScrapes(t)
	wave := func(ago time.Duration) float64 { return 1 + ago.Hours()/100 }
	s.run("gone", 71*time.Hour, 60*time.Hour, time.Minute, wave)
	s.run("web", 71*time.Hour, 24*time.Hour, time.Minute, wave)
	var minutes atomic.Int64
	url := s.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.FormValue("step") != "" && strings.Contains(r.FormValue("query"), prometheus.MemoryMetric) {
			start, end := must(strconv.Atoi(r.FormValue("start")))(t), must(strconv.Atoi(r.FormValue("end")))(t)
			minutes.Add(int64(end-start)/60 + 5)
		}
		return false
	})
	out := filepath.Join(t.TempDir(), "out.snapshot")
	hoursFetched := func(flags ...string) float64 {
		t.Helper()
		minutes.Store(0)
		plimsoll(t, 0, s.args("collect", url, append(flags, "--out", out)...)...)
		fetched := float64(minutes.Load()) / 60
		if diff := cmp.Diff(s.collect(s.store.URL, flags...), readCollected(t, out)); diff != "" {
			t.Errorf("with %v it differs from a full read:\n%s", flags, diff)
		}
		return fetched
	}
	if hours := hoursFetched(); hours != 72 {
		t.Errorf("the first run fetched %g hours", hours)
	}
	s.run("next", 24*time.Hour, time.Hour, time.Minute, wave)
	if hours := hoursFetched(); hours > 27 {
		t.Errorf("a day later it fetched %g hours", hours)
	}
	if hours := hoursFetched("--step", "10m"); hours < 71 {
		t.Errorf("with another step it fetched only %g hours", hours)
	}
	plimsoll(t, 0, s.args("collect", url, "--out", out, "--step", "10m", "--history", "2d")...)
	if _, kept := readCollected(t, out)["gone"]; kept {
		t.Error("it kept a pod from before the history that was asked for")
	}
}
