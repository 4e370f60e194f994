package node

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

// defaultSpec sets no threshold, and shortens the times. It has no fallback, which would make an ordinary pod of a bare batch
// pod that comes before the node offers enough.
const defaultSpec = `{
	"nodeSelector": {}, "mode": "Enforce", "fallback": "Never", "coolDown": "3s", "prediction": {"history": "1h", "warmUp": "3s"},
	"cpu": {"window": "10m", "period": "2s"}, "memory": {"window": "10m", "period": "2s", "evictAfter": "5s"}
}`

func TestTheDefaultThresholds(t *testing.T) {
	skipUnlessSlow(t)
	s := bootStock(t, cgroup.Systemd)
	// An emulated CPU is busy while a pod starts, so the online pods start before the agent measures.
	s.startOnline(workload("db", "100m/40Mi", "-/-", "hold 120"))
	s.startOnline(workload("limited", "100m/20Mi", "100m/-"))
	s.startOnline(workload("cached", "10m/48Mi", "-/48Mi"))
	mixed, sidecar := workload("mixed", "10m/20Mi", "-/-"), fixture.Container("sidecar", "100m/20Mi", "100m/-")
	sidecar.Image, sidecar.Args = lab.WorkloadImage, []string{"burst"}
	mixed.Spec.Containers = append(mixed.Spec.Containers, sidecar)
	s.startOnline(mixed)

	s.install()
	s.CreatePool("mixed", defaultSpec)
	s.colocated = true
	s.AwaitState(lab.NodeName, v1alpha1.StateOpen)
	s.start(lab.Batch(workload("job", "40m/64Mi", "250m/128Mi", "hold 20", "spin 1")))
	s.start(lab.Batch(workload("large", "10m/400Mi", "-/-", "hold 400")))

	s.step("a pod that waits only for its own limit is no pressure", ownLimit)
	s.step("a pod whose cache fills its limit is guarded once the machine is short of memory", fullCache)
	s.step("online growth evicts batch, and a new agent keeps the cap", inheritedCap)
	s.step("a pod that sometimes reaches its own limit is guarded", partlyOwnLimit)
}

func ownLimit(s *site) {
	limited := s.Pod("limited")
	s.order(limited, "spin 1")
	// The pod stalls for more than the threshold of 25%.
	s.awaitOutput(`awk -F'[ =]' '/^some/ {print ($3 > 50)}' `+s.group(limited)+"/cpu.pressure", "1")
	s.awaitReports(2)
	if events := s.Events(lab.NodeName); strings.Contains(events, "default/limited") {
		s.Errorf("batch has been blamed for the pod's own limit: %s", events)
	}
	s.order(limited, "spin 0")
}

func fullCache(s *site) {
	// The later steps need the batch pods.
	s.SetPool("mixed", `{"cpu": {"evictAfter": "1h"}, "memory": {"evictAfter": "1h"}}`)
	const blame = "default/cached waits for memory"
	cached := s.Pod("cached")
	s.order(cached, "churn 200")
	// The pod stalls for more than the threshold of 10%.
	s.awaitOutput(`awk -F'[ =]' '/^some/ {print ($3 > 10)}' `+s.group(cached)+"/memory.pressure", "1")
	if cause := s.awaitReports(2).Cause; strings.Contains(cause, blame) {
		s.Errorf("batch has been blamed for the pod's own limit: %s", cause)
	}

	// Two readers outside every pod make the kernel reclaim for the whole machine.
	s.shell(`for name in a b; do truncate -s 4G /var/hole-$name
		systemd-run --unit=reader-$name sh -c "while true; do cat /var/hole-$name >/dev/null; done"; done`)
	s.Await(func() error { return lab.Lacks(s.ColocationNode(lab.NodeName).Status.Agent.Cause, blame) })

	s.shell("systemctl stop reader-a reader-b; rm /var/hole-*")
	s.order(cached, "churn 0")
	s.Await(func() error {
		if report := s.ColocationNode(lab.NodeName).Status.Agent; report.Step != "" {
			return errors.New("there is still pressure: " + report.Cause)
		}
		return nil
	})
	s.SetPool("mixed", `{"cpu": {"evictAfter": "2m"}, "memory": {"evictAfter": "5s"}}`)
}

func inheritedCap(s *site) {
	memoryCap := func() int64 {
		s.awaitReports(3)
		bytes, err := strconv.ParseInt(s.shell("cat "+s.tier()+"/memory.max"), 10, 64)
		s.Check(err)
		return bytes / cluster.MiB
	}
	calm := memoryCap()
	s.order(s.Pod("db"), s.growTo(91))
	s.AwaitGone("large")
	s.AwaitEvent("large", "BatchEvicted")
	s.order(s.Pod("db"), "hold 120")
	afterPeak := memoryCap()

	restart := s.stopAgent()
	stopped := s.ColocationNode(lab.NodeName).Status.Agent.Online.Since
	restart()
	s.Await(func() error {
		if online := s.ColocationNode(lab.NodeName).Status.Agent.Online; online == nil || online.Since.Equal(&stopped) {
			return errors.New("the new agent has not reported")
		}
		return nil
	})
	const rounding = 64
	if inherited := memoryCap(); afterPeak > calm-4*rounding || inherited > afterPeak+rounding {
		s.Errorf("the cap was %d MiB before the peak, %d MiB after it, and %d MiB under the new agent", calm, afterPeak, inherited)
	}
	s.unharmed("job")
}

func partlyOwnLimit(s *site) {
	mixed := s.Pod("mixed")
	throttled := "cat " + s.group(mixed) + `/*/cpu.stat | awk '/^nr_throttled/ {n += $2} END {print n}'`
	before := s.shell(throttled)
	s.order(mixed, "spin 4")
	s.AwaitEvent(lab.NodeName, "BatchThrottle", "default/mixed waits for CPU")
	s.awaitOutput("cat "+s.group(s.Pod("job"))+"/cpu.max", "1000 100000")
	if s.shell(throttled) == before {
		s.Error("the sidecar never reached its limit, so this has shown nothing")
	}
	s.order(mixed, "spin 0")
}
