package main

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// Reading a snapshot involves packed columns, read-ahead, skipped blocks and marks on rows with no gap.
// The generated history has none of those, so the same plan from both shows that they change no result.
func TestASnapshotGivesThePlanOfItsHistory(t *testing.T) {
	generated := large.New(large.Size{Nodes: 12, Pods: 360, Daemons: 2, Seed: 3}).Place()
	path := filepath.Join(t.TempDir(), "snapshot")
	history := generated.History(6)
	w := must(snapshot.Append(path))
	must(0, w.WriteHistory(history))
	must(0, w.WriteObjects(&generated.Objects))
	must(0, w.Close())

	c, _, policy := generated.Build(t)
	made := must(plan.Make(c, must(usage.Measure(c, history, 0)), policy, plan.Options{Rehearse: true, Forecast: true}))
	var want bytes.Buffer
	must(0, render.WriteJSON(&want, made.Document))
	got, stderr, _ := runCommand(t, nil, "plan", "-f", path, "-o", "json")
	if diff := cmp.Diff(want.String(), got); diff != "" || made.Document.Saving.Nodes == 0 {
		t.Errorf("%d nodes are saved: %s%s", made.Document.Saving.Nodes, stderr, diff)
	}
}
