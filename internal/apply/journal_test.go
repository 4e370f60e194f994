package apply

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/internal/source/files"
)

// The release c387dcd wrote the files in testdata. They must never be rewritten.
func TestAReleasedPlanAndItsJournalOpenWhole(t *testing.T) {
	const planPath, journalPath = "testdata/plan.json", "testdata/plan.json.journal"
	plan, err := files.ReadPlan(planPath, nil)
	if err != nil {
		t.Fatal(err)
	}
	j, err := openJournal(journalPath, plan.Cluster.ID, false)
	if err != nil {
		t.Fatal(err)
	}
	for path, read := range map[string]any{planPath: plan, journalPath: j.Journal} {
		stored, readErr := os.ReadFile(path)
		written, writeErr := json.Marshal(read)
		var want, got any
		if err := errors.Join(readErr, writeErr, json.Unmarshal(stored, &want), json.Unmarshal(written, &got)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s is not read whole:\n%s", path, diff)
		}
	}
	if err := j.adopt(plan); err != nil {
		t.Errorf("the run cannot be resumed: %v", err)
	}
}

func TestTheLockAdmitsOneWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	var holders, admitted atomic.Int32
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 2000 {
				j, err := openJournal(path, "cluster", true)
				if err != nil {
					continue
				}
				admitted.Add(1)
				if holders.Add(1) > 1 {
					t.Error("two writers hold the lock")
				}
				runtime.Gosched()
				holders.Add(-1)
				if err := j.close(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if admitted.Load() == 0 {
		t.Error("no writer ever got the lock")
	}
}
