package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

// These targets fuzz whole commands, so that any input that a parser accepts is also planned and rehearsed.
// `make fuzz` runs them.

// requireCleanResult requires that a command either writes valid JSON, or fails with a message of its own and no output.
func requireCleanResult(t *testing.T, stdin []byte, args ...string) {
	t.Helper()
	stdout, stderr, code := runCommand(t, stdin, append(args, "-o", "json")...)
	switch {
	case code == 2 && (stdout != "" || !strings.Contains(stderr, "plimsoll: ") || strings.Contains(stderr, "json: unsupported value")):
		t.Errorf("%s fails with %q and writes %q", args[0], stderr, stdout)
	case code != 2 && !json.Valid([]byte(stdout)):
		t.Errorf("%s writes %q", args[0], stdout)
	case strings.ContainsAny(stderr, "\x1b\r\x00"):
		t.Errorf("%s says %q", args[0], stderr)
	}
}

func FuzzObjects(f *testing.F) {
	usage := writeUsage(f)
	objects := must(os.ReadFile(smallCluster))
	f.Add(objects)
	f.Add(append(objects, must(os.ReadFile("testdata/fuzz/kinds.yaml"))...))
	f.Add([]byte(`{"kind": "List", "items": [{"apiVersion": "v1", "kind": "Node", ` +
		`"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": 0, "memory": "1e15"}}}]}`))
	f.Fuzz(func(t *testing.T, objects []byte) {
		requireCleanResult(t, objects, "report", "-f", "-", "--usage", usage)
		requireCleanResult(t, objects, "plan", "-f", "-", "--usage", usage)
	})
}

func FuzzUsage(f *testing.F) {
	spreadsheet := "\xef\xbb\xbfA title\r\nTime;Namespace;Pod;Container;cpu_cores;memory_bytes;node;owner_kind;owner_name\r\n" +
		"2026-03-02 00:05;shop;web-0;app;0,5;1.073.741.824;n1;StatefulSet;web\r\n" +
		"\"2026-03-09T00:10:00+01:00\";shop;web-9;app;250m;n/a;;;\r\n"
	args := []string{"plan", "-f", smallCluster, "--usage", "-"}
	for _, seed := range [][]byte{must(os.ReadFile(writeUsage(f))), []byte(spreadsheet)} {
		// If a seed were refused at its header, its mutations would never reach the parsers of times and numbers.
		if _, stderr, code := runCommand(f, seed, args...); code == 2 {
			f.Fatalf("the seed %.80q is refused: %s", seed, stderr)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, usage []byte) { requireCleanResult(t, usage, args...) })
}

func FuzzPolicy(f *testing.F) {
	usage := writeUsage(f)
	f.Add([]byte("sizing: {method: percentile, percentile: 99, requestMargin: 1.2, limitMargin: 1.3, history: 14d, minHistory: 1d}"))
	f.Add([]byte(`{"preset": "safe", "workloads": [{"namespace": "shop", "class": "critical"}, {"name": "w*", "exclude": true}],
		"nodes": {"survive": "zone", "maxPods": 30, "maxCommitment": {"memory": 0.9}},
		"prices": {"currency": "EUR", "instanceTypes": {"a": 1.4}},
		"pools": {"adoptSplit": true, "adoptKubelets": true, "headroom": {"cpu": 1.2}}}`))
	f.Fuzz(func(t *testing.T, policy []byte) {
		requireCleanResult(t, policy, "plan", "-f", smallCluster, "--usage", usage, "--policy", "-")
	})
}

func FuzzScenario(f *testing.F) {
	usage := writeUsage(f)
	for _, scenario := range []string{
		"events: [{traffic: {factor: 1.5, workload: shop/*}, at: 18h, for: 2h}, {leak: {workload: shop/web, perHour: 20Gi, " +
			"disk: true, pods: 1}, for: 1h}]",
		"events: [{loseNode: n2, at: 6h, for: 20m}, {drain: [n1], at: 12h}, {taint: {node: n3, key: repair, " +
			"effect: NoExecute}, at: 1d}, {rollout: '*'}]",
		"events: [{upgrade: {atOnce: 2, surge: true}}, {reserve: {requests: {cpu: 1}, owners: {namespace: shop}}}]\n" +
			"assume: {podStart: 30s, podStop: 10s, nodeBoot: 3m, patience: 10m, autoscaler: karpenter, karpenter: {budget: 10%, " +
			"consolidateAfter: 1m}}",
		"events: [{batch: {pods: 5, requests: {cpu: 1, memory: 1Gi}, work: 5m}, at: 1h, for: 20m}]\n" +
			"assume: {kubelets: [{evictionHard: {memory.available: 1Gi}, systemMemory: 2Gi}], colocation: {memory: {targetPercent: 70}}}",
	} {
		f.Add([]byte(scenario))
	}
	f.Fuzz(func(t *testing.T, scenario []byte) {
		requireCleanResult(t, scenario, "rehearse", "-f", smallCluster, "--usage", usage, "--scenario", "-")
	})
}

func FuzzPlan(f *testing.F) {
	usage := writeUsage(f)
	plan, _, _ := runCommand(f, nil, "plan", "-f", smallCluster, "--usage", usage, "-o", "json")
	f.Add([]byte(strings.Join(strings.Fields(plan), " ")))
	f.Fuzz(func(t *testing.T, plan []byte) {
		requireCleanResult(t, plan, "rehearse", "-f", smallCluster, "--usage", usage, "--plan", "-")
		requireCleanResult(t, plan, "report", "-f", smallCluster, "--usage", usage, "--plan", "-")
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(collectSnapshot(f)[snapshotHeaderSize:])
	f.Add(must(os.ReadFile("../../internal/source/snapshot/testdata/v1.snapshot"))[snapshotHeaderSize:])
	f.Fuzz(func(t *testing.T, frames []byte) { requireCleanResult(t, withHeader(frames), "plan", "-f", "-") })
}
