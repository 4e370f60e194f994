package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// These fuzz whole commands, so that what a parser lets through is also planned and rehearsed. `make fuzz` runs them.

const (
	someObjects = "testdata/common/cluster.yaml"
	usageHeader = "timestamp,namespace,pod,container,cpu_cores,memory_bytes,throttled_ratio,oom_kills\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// someUsage writes five days in steps of six hours.
func someUsage(tb testing.TB) string {
	tb.Helper()
	var csv strings.Builder
	csv.WriteString(usageHeader)
	for step := range 20 {
		for pod := range 3 {
			fmt.Fprintf(&csv, "%d,shop,web-%d,app,0.%d,%dMi,0,0\n", 1772409600+step*6*3600, pod, 1+step%4, 900+step)
		}
	}
	return file(tb, "usage.csv", csv.String())
}

func file[Text string | []byte](tb testing.TB, name string, content Text) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// call runs a command in this process.
func call(tb testing.TB, stdin []byte, args ...string) (stdout, stderr string, code int) {
	tb.Helper()
	var out, errOut strings.Builder
	code = cli.Main(tb.Context(), append([]string{"plimsoll"}, args...), bytes.NewReader(stdin), &out, &errOut)
	return out.String(), errOut.String(), code
}

// survives requires a whole document, or else an error that is ours and no output.
func survives(t *testing.T, stdin []byte, args ...string) {
	t.Helper()
	stdout, stderr, code := call(t, stdin, append(args, "-o", "json")...)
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
	usage, objects := someUsage(f), must(os.ReadFile(someObjects))
	f.Add(objects)
	f.Add(append(objects, must(os.ReadFile("testdata/fuzz/kinds.yaml"))...))
	f.Add([]byte(`{"kind": "List", "items": [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": 0, "memory": "1e15"}}}]}`))
	f.Fuzz(func(t *testing.T, objects []byte) {
		survives(t, objects, "report", "-f", "-", "--usage", usage)
		survives(t, objects, "plan", "-f", "-", "--usage", usage)
	})
}

func FuzzUsage(f *testing.F) {
	spreadsheet := "\xef\xbb\xbfA title\r\nTime;Namespace;Pod;Container;cpu_cores;memory_bytes;node;owner_kind;owner_name\r\n" +
		"2026-03-02 00:05;shop;web-0;app;0,5;1.073.741.824;n1;StatefulSet;web\r\n" +
		"\"2026-03-09T00:10:00+01:00\";shop;web-9;app;250m;n/a;;;\r\n"
	args := []string{"plan", "-f", someObjects, "--usage", "-"}
	for _, seed := range [][]byte{must(os.ReadFile(someUsage(f))), []byte(spreadsheet)} {
		// If a seed were refused at its header, its mutations would never reach the parsers of times and numbers.
		if _, stderr, code := call(f, seed, args...); code == 2 {
			f.Fatalf("the seed %.80q is refused: %s", seed, stderr)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, usage []byte) { survives(t, usage, args...) })
}

func FuzzPolicy(f *testing.F) {
	usage := someUsage(f)
	f.Add([]byte("sizing: {method: percentile, percentile: 99, requestMargin: 1.2, limitMargin: 1.3, history: 14d, minHistory: 1d}"))
	f.Add([]byte(`{"preset": "safe", "workloads": [{"namespace": "shop", "class": "critical"}, {"name": "w*", "exclude": true}],
		"nodes": {"survive": "zone", "maxPods": 30, "maxCommitment": {"memory": 0.9}}, "prices": {"currency": "EUR", "instanceTypes": {"a": 1.4}},
		"pools": {"adoptSplit": true, "adoptKubelets": true, "headroom": {"cpu": 1.2}}}`))
	f.Fuzz(func(t *testing.T, policy []byte) {
		survives(t, policy, "plan", "-f", someObjects, "--usage", usage, "--policy", "-")
	})
}

func FuzzScenario(f *testing.F) {
	usage := someUsage(f)
	for _, scenario := range []string{
		"events: [{traffic: {factor: 1.5, workload: shop/*}, at: 18h, for: 2h}, {leak: {workload: shop/web, perHour: 20Gi, disk: true, pods: 1}, for: 1h}]",
		"events: [{loseNode: n2, at: 6h, for: 20m}, {drain: [n1], at: 12h}, {taint: {node: n3, key: repair, effect: NoExecute}, at: 1d}, {rollout: '*'}]",
		"events: [{upgrade: {atOnce: 2, surge: true}}, {reserve: {requests: {cpu: 1}, owners: {namespace: shop}}}]\n" +
			"assume: {podStart: 30s, podStop: 10s, nodeBoot: 3m, patience: 10m, autoscaler: karpenter, karpenter: {budget: 10%, consolidateAfter: 1m}}",
		"events: [{batch: {pods: 5, requests: {cpu: 1, memory: 1Gi}, work: 5m}, at: 1h, for: 20m}]\n" +
			"assume: {kubelets: [{evictionHard: {memory.available: 1Gi}, systemMemory: 2Gi}], colocation: {memory: {targetPercent: 70}}}",
	} {
		f.Add([]byte(scenario))
	}
	f.Fuzz(func(t *testing.T, scenario []byte) {
		survives(t, scenario, "rehearse", "-f", someObjects, "--usage", usage, "--scenario", "-")
	})
}

func FuzzPlan(f *testing.F) {
	usage := someUsage(f)
	plan, _, _ := call(f, nil, "plan", "-f", someObjects, "--usage", usage, "-o", "json")
	f.Add([]byte(strings.Join(strings.Fields(plan), " ")))
	f.Fuzz(func(t *testing.T, plan []byte) {
		survives(t, plan, "rehearse", "-f", someObjects, "--usage", usage, "--plan", "-")
		survives(t, plan, "report", "-f", someObjects, "--usage", usage, "--plan", "-")
	})
}

const snapshotHeaderSize = 28

// sealed gives frames the header and the checksums of a sound snapshot.
func sealed(frames []byte) []byte {
	order, table := binary.LittleEndian, crc32.MakeTable(crc32.Castagnoli)
	header := order.AppendUint32(order.AppendUint64(order.AppendUint32([]byte(snapshot.Magic), 2), uint64(len(frames))), crc32.Checksum(frames, table))
	return slices.Concat(order.AppendUint32(header, crc32.Checksum(header, table)), frames)
}

func someSnapshot(tb testing.TB) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "snapshot")
	tb.Setenv("XDG_CACHE_HOME", tb.TempDir())
	if _, stderr, code := call(tb, nil, "collect", "-f", someObjects, "--usage", someUsage(tb), "--out", path); code != 0 {
		tb.Fatal(stderr)
	}
	return must(os.ReadFile(path))
}

func FuzzSnapshot(f *testing.F) {
	f.Add(someSnapshot(f)[snapshotHeaderSize:])
	f.Add(must(os.ReadFile("../../internal/source/snapshot/testdata/v1.snapshot"))[snapshotHeaderSize:])
	f.Fuzz(func(t *testing.T, frames []byte) { survives(t, sealed(frames), "plan", "-f", "-") })
}
