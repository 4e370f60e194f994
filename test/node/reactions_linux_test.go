package node

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/test/lab"
)

// stopwatch defines shell functions that start no program, since that is slow in the guest. They print seconds.
const stopwatch = `
now() { read -r up _ </proc/uptime; }
begin() { now; began=$up; }
end() { now; awk "BEGIN {print $up - $began}"; }
`

// BenchmarkReactions measures the times that docs/agent.md promises, by the guest's own clock.
func BenchmarkReactions(b *testing.B) {
	s := boot(b, cgroup.Systemd)
	s.startOnline(workload("db", "100m/40Mi", "-/-", "hold 10"))
	s.SetPool("mixed", `{"mode": "Enforce", "softLimit": {}}`)
	var dead, hung, kills []float64
	for b.Loop() {
		dead = append(dead, s.timeSoftLimitLift("KILL"))
		hung = append(hung, s.timeSoftLimitLift("STOP"))
	}
	s.SetPool("mixed", `{"softLimit": null, "memory": {"targetPercent": 75, "capPercent": 75, "emergencyPercent": 78, "evictAfter": "1h"}}`)
	s.order(s.Pod("db"), "hold 120")
	for round := range dead {
		kills = append(kills, s.timeEmergencyKill(fmt.Sprint("victim-", round), 78))
	}
	b.ReportMetric(0, "ns/op")
	for name, seconds := range map[string][]float64{"dead-agent": dead, "hung-agent": hung, "emergency": kills} {
		slices.Sort(seconds)
		b.ReportMetric(seconds[len(seconds)/2], name+"-median-s")
		b.ReportMetric(slices.Max(seconds), name+"-longest-s")
	}
}

func (s *site) seconds(script string) float64 {
	s.Helper()
	seconds, err := strconv.ParseFloat(s.shell(stopwatch+script), 64)
	s.Check(err)
	return seconds
}

// timeSoftLimitLift stops the kubelet meanwhile, so that it does not start another agent.
func (s *site) timeSoftLimitLift(signal string) float64 {
	high := s.group(s.Pod("db")) + "/memory.high"
	s.awaitOutput("cat "+high, "62914560")
	s.awaitReports(1)
	return s.seconds(fmt.Sprintf(`agent=$(%s)
systemctl kill --signal=STOP kubelet
kill -%s $agent; begin
until read -r high <%s && [ "$high" = max ]; do sleep 0.05; done
end
systemctl kill --signal=CONT kubelet; kill -CONT $agent 2>/dev/null || true`, agentPID, signal, high))
}

// timeEmergencyKill measures from when the node's use passes a share of its allocatable until the batch pod has no process.
func (s *site) timeEmergencyKill(name string, percent int64) float64 {
	s.AwaitState(lab.NodeName, v1alpha1.StateOpen)
	victim := s.start(lab.Batch(workload(name, "10m/500Mi", "-/-", "hold 500")))
	s.awaitReports(2)
	db, grow := s.Pod("db"), s.growTo(percent+8)
	grown := make(chan error)
	go func() {
		_, err := s.tryOrder(db, grow)
		grown <- err
	}()
	threshold := s.Node(lab.NodeName).Status.Allocatable.Memory().Value() * percent / 100 / 1024
	seconds := s.seconds(fmt.Sprintf(`until [ "$(%s)" -gt %d ]; do :; done
begin
while read -r _ populated <%s/cgroup.events && [ "$populated" = 1 ]; do :; done 2>/dev/null
end`, usedKiB, threshold, s.group(victim)))
	s.Check(<-grown)
	s.AwaitEvent(name, "BatchKilled")
	s.order(db, "hold 120")
	s.remove(name)
	return seconds
}
