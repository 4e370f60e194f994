package main

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// A snapshot packs its columns, reads ahead, skips blocks and says which rows have no gap. The generator does none of that.
func TestASnapshotGivesThePlanOfItsHistory(t *testing.T) {
	generated, path := large.New(large.Size{Nodes: 12, Pods: 360, Daemons: 2, Seed: 3}).Place(), filepath.Join(t.TempDir(), "snapshot")
	history, w := generated.History(6), must(snapshot.Append(path))
	must(0, errors.Join(w.WriteHistory(history), w.WriteObjects(&generated.Objects), w.Close()))

	c, _, policy := generated.Build(t)
	made := must(plan.Make(c, must(usage.Measure(c, history, 0)), policy, plan.Options{Rehearse: true, Forecast: true}))
	var want bytes.Buffer
	must(0, render.WriteJSON(&want, made.Document))
	got, stderr, _ := call(t, nil, "plan", "-f", path, "-o", "json")
	if diff := cmp.Diff(want.String(), got); diff != "" || made.Document.Saving.Nodes == 0 {
		t.Errorf("%d nodes are saved: %s%s", made.Document.Saving.Nodes, stderr, diff)
	}
}
