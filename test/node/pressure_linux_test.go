package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/test/lab"
)

// The thresholds, in MiB. The hard one is wide, so that the kubelet has room to act before the kernel.
const (
	hardThreshold = 350
	softThreshold = 1150
	// endless is growth that, spread over a sample's minute, fills the node in two seconds. Had it an
	// end, the number of kills would be a race: the kernel can pick again before a victim's memory is free.
	endless = 60_000
)

// tenant is a pod of a set-up. Sizes are written as for fixture.List, and hold is in MiB.
type tenant struct {
	name, requests, limits, class string
	hold                          int
}

// pressure is a set-up. Its last tenant grows until the pods together are some MiB past a mark.
type pressure struct {
	name    string
	tenants []tenant
	mark    func(m *measurement) int
	past    int
	// spike has it happen between two of the kubelet's checks.
	spike bool
	soft  bool
	// victims is how many pods the set-up is built to cost. Which ones is for the model to say.
	victims int
}

func allocatable(m *measurement) int { return m.allocatable }

// Each set-up is first rehearsed, on the live cluster with a history that foretells the growth, and then carried out.
func pressureSteps(s *site) {
	skipUnlessSlow(s.TB)
	for name, value := range map[string]int32{"low": 10, "high": 1000} {
		s.Check(s.API.Create(s.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}))
	}
	s.configureKubelet("")
	s.step("OOM adjustments of unusual pods", unusualAdjustments)

	critical := tenant{"grower", "-/20Mi", "-/-", "system-cluster-critical", 0}
	for _, p := range []pressure{
		{name: "the most bytes over the request go first", mark: allocatable, past: 220, victims: 2, tenants: []tenant{
			{"largest", "-/150Mi", "-/-", "", 190}, {"most-over", "-/20Mi", "-/-", "", 130}, {"less-over", "-/100Mi", "-/-", "", 175}, critical,
		}},
		{name: "priority outranks the QoS class", mark: allocatable, past: 200, victims: 2, tenants: []tenant{
			{"best-effort", "-/-", "-/-", "high", 140}, {"burstable", "-/100Mi", "-/-", "low", 130}, {"guaranteed", "50m/200Mi", "50m/200Mi", "", 20}, critical,
		}},
		{name: "pods within their requests go last but do go", mark: allocatable, past: 160, victims: 2, tenants: []tenant{
			{"over", "-/50Mi", "-/-", "high", 90}, {"guaranteed", "500m/200Mi", "500m/200Mi", "", 130}, {"within", "-/200Mi", "-/-", "low", 150}, critical,
		}},
		{name: "a limit kills only its own container", mark: allocatable, past: endless, spike: true, victims: 1, tenants: []tenant{
			{"best-effort", "-/-", "-/-", "", 100}, {"grower", "-/100Mi", "-/200Mi", "high", 0},
		}},
		{name: "a spike is the kernel's", mark: allocatable, past: endless, spike: true, victims: 4, tenants: []tenant{
			{"best-effort", "-/-", "-/-", "", 120}, {"large", "-/100Mi", "-/-", "high", 260}, {"well-requested", "-/400Mi", "-/-", "", 200},
			{"grower", "-/20Mi", "-/-", "system-node-critical", 0},
		}},
	} {
		s.step(p.name, p.run)
	}

	s.configureKubelet(fmt.Sprintf("evictionSoft: {memory.available: %dMi}\nevictionSoftGracePeriod: {memory.available: 15s}", softThreshold))
	// The system's use is known only to about 100 MiB. One victim is needed and enough over that range, and the pods stay under allocatable.
	soft := pressure{mark: func(m *measurement) int { return m.capacity - m.system - softThreshold }, past: 130, soft: true, victims: 1, tenants: []tenant{
		{"low", "-/20Mi", "-/-", "low", 320}, {"high", "-/20Mi", "-/-", "high", 100}, critical,
	}}
	s.step("a soft threshold evicts with the node far from full", soft.run)
	s.step("a snapshot keeps the kubelet's settings", func(s *site) {
		path := filepath.Join(s.TempDir(), "snapshot")
		s.Check(lab.Lacks(s.plimsoll("collect", "--out", path), "Wrote"))
		stored, err := snapshot.Open(path, path)
		s.Check(err)
		provenance, err := stored.ReadObjects(files.NewReader())
		s.Check(errors.Join(err, stored.Close()))
		if k := provenance.Kubelets[lab.NodeName]; k == nil || k.EvictionSoftGracePeriod["memory.available"] != "15s" || k.DiskUsed == nil {
			s.Errorf("got %+v", k)
		}
	})
	s.step("a plan is applied in place", resizeInPlace)
	s.step("the kubelet starts with a plan's configuration, and the drill goes as it says", generatedConfiguration)
}

func (s *site) configureKubelet(extra string) {
	s.Helper()
	s.shell(fmt.Sprintf(`cd /lab; [ -e stock.yaml ] || cp kubelet.yaml stock.yaml
cat stock.yaml - >kubelet.yaml <<END
systemReserved: {memory: 700Mi}
evictionHard: {memory.available: %dMi}
evictionPressureTransitionPeriod: 8s
nodeStatusUpdateFrequency: 2s
%s
END
systemctl restart kubelet`, hardThreshold, extra))
	s.Await(func() error {
		status := s.Node(lab.NodeName).Status
		if withheld := (status.Capacity.Memory().Value() - status.Allocatable.Memory().Value()) / cluster.MiB; withheld != 700+hardThreshold {
			return fmt.Errorf("%d MiB are not allocatable", withheld)
		}
		_, err := s.measure()
		return err
	})
}

// measurement is the kubelet's own, in MiB.
type measurement struct {
	capacity, allocatable, system int
	pods                          map[string]int
}

func (s *site) measure() (*measurement, error) {
	type stats struct {
		Name   string
		PodRef struct{ Name string }
		Memory struct{ WorkingSetBytes int }
	}
	var summary struct {
		Node struct {
			stats
			SystemContainers []stats
		}
		Pods []stats
	}
	text, err := s.cluster.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", lab.NodeName, "proxy/stats/summary").DoRaw(s.Context())
	if err := errors.Join(err, json.Unmarshal(text, &summary)); err != nil {
		return nil, err
	}
	status := s.Node(lab.NodeName).Status
	m := &measurement{
		capacity: int(status.Capacity.Memory().Value() / cluster.MiB), allocatable: int(status.Allocatable.Memory().Value() / cluster.MiB),
		system: summary.Node.Memory.WorkingSetBytes / cluster.MiB, pods: map[string]int{},
	}
	for _, c := range summary.Node.SystemContainers {
		if c.Name == "pods" {
			m.system -= c.Memory.WorkingSetBytes / cluster.MiB
		}
	}
	for _, pod := range summary.Pods {
		m.pods[pod.PodRef.Name] = pod.Memory.WorkingSetBytes / cluster.MiB
	}
	return m, nil
}

func (p *pressure) run(s *site) {
	pods, m := p.settleIn(s)
	grower, growth := pods[len(pods)-1], p.mark(m)+p.past
	for _, pod := range pods {
		growth -= m.pods[pod.Name]
	}
	history := p.history(s, m, growth)
	var foretold []string
	scenario := filepath.Join(s.TempDir(), "scenario.yaml")
	s.Check(os.WriteFile(scenario, fmt.Appendf(nil, "assume: {kubelets: [{systemMemory: %dMi}]}", m.system), 0o600))
	args := []string{"rehearse", "--usage", history}
	if p.soft { // Only that threshold depends on what the system really uses.
		args = append(args, "--scenario", scenario)
	}
	for _, e := range document[v1alpha1.Rehearsal](s, args...).Today.Timeline {
		switch e.Kind {
		case v1alpha1.EventEvicted:
			foretold = append(foretold, e.Object.Name+" evicted")
		case v1alpha1.EventOOMKilled, v1alpha1.EventKernelKilled:
			foretold = append(foretold, e.Object.Name+" killed")
		default:
		}
	}
	explanation := document[v1alpha1.NodeExplanation](s, "explain", "node", lab.NodeName, "--usage", history)
	s.checkAdjustments(explanation, len(pods))

	happened := p.press(s, pods, grower, growth)
	s.Logf("with %+v and %d MiB of growth: %v", *m, growth, happened)
	if !slices.Equal(happened, foretold) || len(happened) != p.victims {
		s.Errorf("the node has %v, and the rehearsal %v; want %d of each", happened, foretold, p.victims)
	}
	for i, victim := range happened {
		if !p.spike && explanation.EvictionOrder[i].Name+" evicted" != victim {
			s.Errorf("the node has %v, and explain node %+v", happened, explanation.EvictionOrder)
		}
	}
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	s.remove(names...)
}

// settleIn starts the tenants, and waits until the kubelet has measured them: it would evict first any that it had not.
func (p *pressure) settleIn(s *site) (pods []*corev1.Pod, m *measurement) {
	for _, t := range p.tenants {
		pod := workload(t.name, t.requests, t.limits, fmt.Sprint("hold ", t.hold))
		pod.Spec.PriorityClassName = t.class
		s.Check(s.API.Create(s.Context(), pod))
	}
	for _, t := range p.tenants {
		pods = append(pods, s.awaitRunning(t.name))
	}
	s.Await(func() (err error) {
		// The node's figure and the pods' are not taken together, so their difference is far off until both have caught up.
		const leastSystem, mostSystem = 100, 280
		m, err = s.measure()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(p.tenants, func(t tenant) bool { return m.pods[t.name] <= t.hold }) || (p.soft && (m.system < leastSystem || m.system > mostSystem)) {
			return fmt.Errorf("the kubelet has measured %+v", *m)
		}
		return nil
	})
	return pods, m
}

// history writes ten samples, in which the last tenant grows from the seventh on. A spike lasts for that one.
func (p *pressure) history(s *site, m *measurement, growth int) string {
	csv := bytes.NewBufferString("timestamp,namespace,pod,container,cpu_cores,memory_bytes\n")
	start := time.Now().Add(-10 * time.Minute).Truncate(time.Minute)
	for sample := range 10 {
		for i, t := range p.tenants {
			use := m.pods[t.name]
			if i == len(p.tenants)-1 && (sample == 6 || (sample > 6 && !p.spike)) {
				use += growth
			}
			fmt.Fprintf(csv, "%s,default,%s,app,0.01,%d\n", start.Add(time.Duration(sample)*time.Minute).Format(time.RFC3339), t.name, use*cluster.MiB)
		}
	}
	path := filepath.Join(s.TempDir(), "usage.csv")
	s.Check(os.WriteFile(path, csv.Bytes(), 0o600))
	return path
}

// press has the pod grow, and returns the victims in order once the pressure is over.
func (p *pressure) press(s *site, pods []*corev1.Pod, grower *corev1.Pod, growth int) (victims []string) {
	s.shell("dmesg --clear")
	began := s.memoryPressure().LastTransitionTime
	if p.spike {
		s.shell("systemctl kill --signal=STOP kubelet")
		_, _ = s.tryOrder(grower, fmt.Sprint("hold ", growth)) // The call ends when the pod is killed
		s.shell("systemctl kill --signal=CONT kubelet")
	} else {
		s.order(grower, fmt.Sprint("hold ", growth))
		s.Await(func() error {
			if c := s.memoryPressure(); c.Status != corev1.ConditionFalse || c.LastTransitionTime.Equal(&began) {
				return fmt.Errorf("the pressure has not come and gone: %+v", c)
			}
			return nil
		})
	}

	for line := range strings.Lines(s.shell("dmesg | grep -o 'task_memcg=[^,]*' || true")) {
		for _, pod := range pods {
			if strings.Contains(line, filepath.Base(s.group(pod))) {
				victims = append(victims, pod.Name+" killed")
			}
		}
	}
	var events corev1.EventList
	s.Check(s.API.List(s.Context(), &events, client.MatchingFields{"reason": "Evicted"}))
	slices.SortFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	for _, event := range events.Items {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == event.InvolvedObject.UID }) {
			victims = append(victims, event.InvolvedObject.Name+" evicted")
		}
	}
	return slices.Compact(victims)
}

func (s *site) memoryPressure() corev1.NodeCondition {
	conditions := s.Node(lab.NodeName).Status.Conditions
	return conditions[slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeMemoryPressure })]
}

func document[T any](s *site, args ...string) *T {
	s.Helper()
	var out, errs bytes.Buffer
	if cli.Main(s.Context(), slices.Concat([]string{"plimsoll"}, args, []string{"--kubeconfig=" + s.cluster.Kubeconfig, "--output=json"}), nil, &out, &errs) != 0 {
		s.Fatal(errs.String())
	}
	var doc T
	s.Check(json.Unmarshal(out.Bytes(), &doc))
	return &doc
}

// checkAdjustments compares each container's with that of its process.
func (s *site) checkAdjustments(e *v1alpha1.NodeExplanation, containers int) {
	s.Helper()
	if len(e.OOMAdjustments) != containers {
		s.Errorf("got %+v, want %d containers", e.OOMAdjustments, containers)
	}
	for _, a := range e.OOMAdjustments {
		pod := s.Pod(a.Pod)
		statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
		_, id, _ := strings.Cut(statuses[slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == a.Container })].ContainerID, "://")
		if actual := s.shell(fmt.Sprintf("cat /proc/$(head -1 %s/*%s*/cgroup.procs)/oom_score_adj", s.group(pod), id)); actual != strconv.Itoa(a.Value) {
			s.Errorf("%+v is really %s", a, actual)
		}
	}
}

func unusualAdjustments(s *site) {
	idle := func(name, requests string) corev1.Container {
		c := fixture.Container(name, requests, "-/-")
		c.Image = lab.WorkloadImage
		return c
	}
	helped := workload("helped", "-/200Mi", "-/-")
	helped.Spec.Containers = append(helped.Spec.Containers, idle("smallest", "-/60Mi"))
	helped.Spec.InitContainers = []corev1.Container{idle("small-sidecar", "-/10Mi"), idle("large-sidecar", "-/120Mi")}
	for i := range helped.Spec.InitContainers {
		helped.Spec.InitContainers[i].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	shared := workload("shared", "-/50Mi", "-/-")
	shared.Spec.Containers = append(shared.Spec.Containers, idle("none", "-/-"))
	shared.Spec.Resources = &corev1.ResourceRequirements{Requests: fixture.List("-/350Mi")}
	for _, pod := range []*corev1.Pod{helped, shared, workload("cpu-only", "10m/-", "-/-")} {
		s.start(pod)
	}
	s.checkAdjustments(document[v1alpha1.NodeExplanation](s, "explain", "node", lab.NodeName), 7)
	s.remove("helped", "shared", "cpu-only")
}
