package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

// checkKernels says what each node can do for colocation, with one check for
// all nodes that are alike. Plans need none of it, so none of them fails.
func (d *doctor) checkKernels(ctx context.Context, client *kube.Client, nodes []*corev1.Node) {
	reports := map[string]*v1alpha1.AgentReport{}
	status, err := client.Colocation(ctx)
	if err == nil {
		for _, node := range status.Nodes {
			reports[node.Name] = node.Status.Agent
		}
	}
	names, checks := map[string][]string{}, map[string]v1alpha1.Check{}
	for _, node := range nodes {
		var check v1alpha1.Check
		switch report, info := reports[node.Name], node.Status.NodeInfo; {
		case report != nil:
			check = reportedKernel(report)
		case info.OperatingSystem == "windows":
			check = v1alpha1.Check{Status: v1alpha1.CheckOK, Message: "Windows takes no batch"}
		case err == nil:
			check = v1alpha1.Check{Status: v1alpha1.CheckWarning, Message: "no agent has reported", Fix: "look at the plimsoll-agent pod there"}
		case info.KernelVersion == "":
			check = v1alpha1.Check{Status: v1alpha1.CheckWarning, Message: "no kubelet has reported a kernel, so it is not known whether colocation would work"}
		default:
			check = likelyKernel(info.KernelVersion)
		}
		names[check.Message], checks[check.Message] = append(names[check.Message], node.Name), check
	}
	for _, message := range slices.Sorted(maps.Keys(checks)) {
		const mostNamed = 5
		alike := slices.Sorted(slices.Values(names[message]))
		if len(alike) > mostNamed && !d.all {
			alike = append(alike[:mostNamed], fmt.Sprintf("and %d more", len(alike)-mostNamed))
		}
		d.record("kernel", checks[message].Status, strings.Join(alike, ", ")+": "+message, checks[message].Fix)
	}
	if err != nil && !errors.Is(err, kube.ErrNoColocation) {
		d.record("kernel", v1alpha1.CheckWarning, err.Error(), "")
	}
}

// ability is something that colocation works better with, and the Linux release that brought it.
type ability struct {
	name, without string
	since         *version.Version
	has           bool
}

func abilities(k v1alpha1.Kernel) []ability {
	return []ability{
		{"cgroup.kill", "processes are killed one by one", version.MajorMinor(5, 14), k.Kill},
		{"cpu.idle", "batch shares the CPU with other BestEffort pods", version.MajorMinor(5, 15), k.Idle},
		{"memory.reclaim", "batch is evicted where dropping its cache might do", version.MajorMinor(5, 19), k.Reclaim},
	}
}

func describeAbilities(opening string, all []ability) v1alpha1.Check {
	check := v1alpha1.Check{Status: v1alpha1.CheckOK, Message: opening}
	var lacking string
	for _, a := range all {
		if a.has {
			check.Message += ", " + a.name
		} else {
			check.Status, lacking = v1alpha1.CheckWarning, lacking+"; without "+a.name+", "+a.without
		}
	}
	check.Message += lacking
	return check
}

func reportedKernel(report *v1alpha1.AgentReport) v1alpha1.Check {
	k := report.Kernel
	if report.Problem != "" {
		return v1alpha1.Check{Status: v1alpha1.CheckWarning, Message: "Linux " + k.Release + " takes no batch, as " + report.Problem}
	}
	return describeAbilities(fmt.Sprintf("Linux %s has cgroup v2 with the %s driver, PSI", k.Release, k.CgroupDriver),
		append(abilities(k), ability{name: "systemd", without: "there are no soft limits", has: k.Systemd}))
}

// likelyKernel goes by the release alone, for a cluster that has no agents yet.
func likelyKernel(release string) v1alpha1.Check {
	v, err := version.ParseGeneric(release)
	if err != nil || v.LessThan(version.MajorMinor(5, 8)) {
		return v1alpha1.Check{Status: v1alpha1.CheckWarning, Message: "Linux " + release + " is not known to suit colocation, which needs 5.8"}
	}
	all := abilities(v1alpha1.Kernel{})
	for i := range all {
		all[i].has = v.AtLeast(all[i].since)
	}
	check := describeAbilities("Linux "+release+" should have SCHED_IDLE", all)
	check.Message += "; once the chart is installed, its agent tests for cgroup v2 and PSI"
	return check
}
