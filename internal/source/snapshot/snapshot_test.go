package snapshot_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// dump returns, as text, everything that a snapshot holds.
func dump(path string) (string, error) {
	s, err := snapshot.Open(path, "file")
	if err != nil {
		return "", err
	}
	reader := files.NewReader()
	provenance, readErr := s.ReadObjects(reader)
	objects, objectsErr := reader.Objects()
	if err := errors.Join(readErr, objectsErr); err != nil {
		return "", errors.Join(err, s.Close())
	}
	var text strings.Builder
	fmt.Fprintln(&text, provenance.Notes, s.Grid(), s.Series())
	for _, pod := range cluster.Build(objects).Pods {
		fmt.Fprintln(&text, pod, pod.Workload.Ref, pod.Shape.Requests, pod.Shape.Containers[0].Heap)
	}
	err = s.Scan(0, s.Grid().Steps, func(b usage.Block) {
		for _, row := range b.Rows {
			fmt.Fprintln(&text, b.First, b.Len, row.Series, row.Use, row.Throttled, row.OOMKills)
		}
	})
	return text.String(), errors.Join(err, s.Close())
}

// contents is the dump of the snapshot that write makes.
const contents = `[A note.] {2026-03-02 00:05:00 +0000 UTC 5m0s 5} ` +
	`[{shop web-0 app n1 StatefulSet web 900 [0 0] 0 } {shop api-1 app    0 [0 0] 0 }]
shop/web-0 StatefulSet shop/web [1500 1073741824] &{536870912 0}
0 2 0 [[250 NaN] [1e+09 2e+09]] [0.5 0] [0 1]
4 1 0 [[100] [3e+09]] [] []
4 1 1 [[0] [4096]] [] []
`

// write makes a snapshot of two batches, and returns its path. It also checks that no second writer can open the file meanwhile.
func write(t *testing.T) string {
	t.Helper()
	objects, err := files.ReadObjects([]string{"-"}, strings.NewReader(`{"apiVersion": "v1", "kind": "Pod",
		"metadata": {"name": "web-0", "namespace": "shop", "ownerReferences": [{"kind": "StatefulSet", "name": "web", "controller": true}]},
		"spec": {"containers": [{"name": "app", "args": ["-Xmx512m"], "resources": {"requests": {"cpu": 1.5, "memory": "1Gi"}}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	objects.Notes = []string{"A note."}
	at := func(minute, steps int) usage.Grid {
		return usage.Grid{Start: time.Date(2026, time.March, 2, 0, minute, 0, 0, time.UTC), Step: 5 * time.Minute, Steps: steps}
	}
	type use = [cluster.Resources][]float32
	gap := usage.Gap()
	web := usage.Series{Namespace: "shop", Pod: "web-0", Container: "app"}
	owned := usage.Series{Namespace: "shop", Pod: "web-0", Container: "app", Node: "n1", OwnerKind: "StatefulSet", OwnerName: "web", PeakRSS: 900}

	// Each batch is appended by a writer of its own.
	path := filepath.Join(t.TempDir(), "snapshot")
	for _, batch := range []usage.Batch{
		{Grid: at(0, 3), Series: []usage.Series{owned}, Rows: []usage.Row{
			{Use: use{{gap, 250, gap}, {gap, 1e9, 2e9}}, Throttled: []float32{gap, 0.5, 0}, OOMKills: []float32{gap, 0, 1}},
		}},
		{Grid: at(25, 1), Series: []usage.Series{{Namespace: "shop", Pod: "api-1", Container: "app"}, web}, Rows: []usage.Row{
			{Series: 0, Use: use{{0}, {4096}}}, {Series: 1, Use: use{{100}, {3e9}}},
		}},
	} {
		w, err := snapshot.Append(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := snapshot.Append(path); err == nil {
			t.Error("a second writer was let in")
		}
		if _, err := snapshot.NewDraft(path); err == nil {
			t.Error("a snapshot that is being written could be replaced")
		}
		check(t, w.WriteObjects(objects))
		check(t, w.WriteBatch(batch))
		if err := w.WriteBatch(batch); err == nil {
			t.Fatal("the same steps were stored twice")
		}
		check(t, w.Close())
	}
	return path
}

// The file testdata/v1.snapshot was written by the first release. It must never be rewritten.
func TestRoundTripAndVersion1(t *testing.T) {
	for _, path := range []string{write(t), "testdata/v1.snapshot"} {
		if got, err := dump(path); err != nil || got != contents {
			t.Errorf("%s: %v\n%s", path, err, got)
		}
	}
}

func TestVersion1TakesNewBlocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "snapshot")
	old, err := os.ReadFile("testdata/v1.snapshot")
	check(t, err)
	check(t, os.WriteFile(path, old, 0o600))
	w, err := snapshot.Append(path)
	if err != nil {
		t.Fatal(err)
	}
	next := usage.Batch{
		Grid: usage.Grid{Start: w.End().Add(5 * time.Minute), Step: 5 * time.Minute, Steps: 1}, Series: w.Series(),
		Rows: []usage.Row{{Series: 1, Use: [cluster.Resources][]float32{{7}, {8192}}}},
	}
	check(t, w.WriteBatch(next))
	check(t, w.Close())
	if got, err := dump(path); err != nil || got != strings.Replace(contents, "5m0s 5", "5m0s 6", 1)+"5 1 1 [[7] [8192]] [] []\n" {
		t.Errorf("%v\n%s", err, got)
	}
}

func TestDamageIsDetected(t *testing.T) {
	path := write(t)
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	open := func(data []byte) (string, error) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return dump(path)
	}
	for i := range whole {
		altered := slices.Clone(whole)
		altered[i] ^= 4
		if _, err := open(altered); err == nil {
			t.Errorf("a change to byte %d was not noticed", i)
		}
		if _, err := open(whole[:i]); err == nil {
			t.Errorf("a cut at byte %d was not noticed", i)
		}
	}
	if got, err := open(append(whole, "B half an append"...)); err != nil || got != contents {
		t.Errorf("an interrupted append damaged the file: %v", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
