package node

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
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

func monitored(s *site) {
	s.order(s.Pod("extra"), "spin 1")
	s.requireData(s.scrapeConfig(), "plimsoll.json", "monitoring.md",
		`plimsoll_node_overcommit_ratio{resource="cpu"} == 1.5`, `plimsoll_node_allocatable{resource="cpu"} == 2`,
		`plimsoll_node_commitment_ratio{resource="cpu"} > 1.29`, `plimsoll_reservations{phase="Used"} == 1`,
		`plimsoll_agent_cpu_throttled_periods_total{class="online"} > 0`)
	s.order(s.Pod("extra"), "spin 0")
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
	s.Check(lab.Lacks(s.plimsoll("controller", "uninstall"), "All changes are undone"))
	s.AwaitAdvertised(lab.NodeName, "2")
	s.nothingLeft()
}
