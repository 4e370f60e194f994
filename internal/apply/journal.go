package apply

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/filelock"
	"plimsoll.dev/plimsoll/internal/source/files"
)

// journal is the file that makes a run resumable. In a dry run it changes only in memory.
type journal struct {
	v1alpha1.Journal
	path string
	// lock is nil in a dry run.
	lock *os.File
}

func openJournal(path, cluster string, writing bool) (j *journal, err error) {
	j = &journal{path: path, Journal: v1alpha1.Journal{TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindJournal), Cluster: cluster}}
	if writing {
		// The journal itself is replaced at each change, so it cannot hold the lock.
		if j.lock, err = os.OpenFile(path+".lock", os.O_CREATE|os.O_WRONLY, 0o600); err != nil {
			return nil, fmt.Errorf("the journal cannot be written: %w", err)
		}
		if !filelock.TryLock(j.lock) {
			return nil, errors.Join(fmt.Errorf("%s: another apply is using this journal", path), j.lock.Close())
		}
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if j.Journal, err = files.ReadJournal(path); err == nil && j.Cluster != cluster {
		err = fmt.Errorf("%s: the journal is of cluster %s, and this is %s", path, j.Cluster, cluster)
	}
	if err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

func (j *journal) close() error {
	if j.lock == nil {
		return nil
	}
	return errors.Join(j.lock.Close(), os.Remove(j.lock.Name()))
}

// adopt refuses a journal that still holds another plan's edits, since it is the only way to undo them.
func (j *journal) adopt(plan *v1alpha1.Plan) error {
	changes, err := json.Marshal([]any{plan.Workloads, plan.Nodes})
	digest := fmt.Sprintf("%x", sha256.Sum256(changes))
	if err == nil && j.Plan != digest && len(j.Edits) > 0 {
		err = fmt.Errorf("%s: the journal is of another plan; keep it for --undo, and name a new one with --journal", j.path)
	}
	j.Plan = digest
	return err
}

// save replaces the file in one step, and returns once that is on disk.
func (j *journal) save() error {
	if j.lock == nil {
		return nil
	}
	j.Edits = append([]v1alpha1.Edit{}, j.Edits...)
	content, err := json.MarshalIndent(j.Journal, "", "  ")
	file, openErr := os.OpenFile(j.path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err = errors.Join(err, openErr); err == nil {
		_, err = file.Write(append(content, '\n'))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(file.Name(), j.path)
	}
	if err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	return nil
}

// edits returns those that match, in order.
func (j *journal) edits(match func(v1alpha1.Edit) bool) []v1alpha1.Edit {
	return slices.DeleteFunc(slices.Clone(j.Edits), func(e v1alpha1.Edit) bool { return !match(e) })
}

func purpose(purposes ...v1alpha1.Purpose) func(v1alpha1.Edit) bool {
	return func(e v1alpha1.Edit) bool { return slices.Contains(purposes, e.Purpose) }
}

func forWorkload(w v1alpha1.ObjectRef, p v1alpha1.Purpose) func(v1alpha1.Edit) bool {
	return func(e v1alpha1.Edit) bool { return e.Workload == w && e.Purpose == p }
}

func same(edit v1alpha1.Edit) func(v1alpha1.Edit) bool {
	return func(e v1alpha1.Edit) bool { return e.Purpose == edit.Purpose && e.Object == edit.Object }
}
