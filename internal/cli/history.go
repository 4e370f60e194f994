package cli

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// rereadSpan is the end of an earlier snapshot that is read again, because the store may not have had all of it yet.
const rereadSpan = time.Hour

// refresh writes the history that the flags ask for, and takes as much of it as it can from the snapshot at a path.
func (s *sources) refresh(store *prometheus.Store, path string, into *snapshot.Writer) (err error) {
	source := fmt.Sprintf("%x", sha256.Sum256([]byte(cmp.Or(s.objects.ClusterID(), store.Name)+" "+store.Selection())))
	var earlier *snapshot.Snapshot
	// A file that is absent or damaged has nothing to take.
	if existing, openErr := snapshot.Open(path, path); openErr == nil {
		defer func() { err = errors.Join(err, existing.Close()) }()
		if existing.Provenance().HistorySource == source && existing.Grid().Step == time.Duration(s.live.step) && sharesPod(existing.Series(), s.objects.Pods) {
			earlier = existing
		} else if existing.Grid().Steps > 0 {
			progress(s.cmd, "The history in %s is of another cluster, source or step, so all of it will be replaced.", path)
		}
	}
	err = s.fetch(store, earlier, into)
	s.objects.HistorySource = source
	if slices.Contains(s.objects.Notes, prometheus.PartialNote) {
		s.objects.HistorySource = "" // The next run reads everything again, to fill the gaps.
	}
	return err
}

func sharesPod(series []usage.Series, pods []*corev1.Pod) bool {
	today := map[[2]string]bool{}
	for _, pod := range pods {
		today[[2]string{pod.Namespace, pod.Name}] = true
	}
	return slices.ContainsFunc(series, func(s usage.Series) bool { return today[[2]string{s.Namespace, s.Pod}] })
}

// fetch appends the part of the history that a snapshot does not have yet.
// It copies what an earlier snapshot has, if there is one, and asks the store for the rest.
func (s *sources) fetch(store *prometheus.Store, earlier *snapshot.Snapshot, into *snapshot.Writer) error {
	wanted := prometheus.Window(time.Now(), time.Duration(s.live.history), time.Duration(s.live.step))
	// stepAfter returns the first wanted step that is later than a time.
	stepAfter := func(t time.Time) int {
		if t.Before(wanted.Start) {
			return 0
		}
		return min(wanted.Steps, int(t.Sub(wanted.Start)/wanted.Step)+1)
	}
	next := stepAfter(into.End())
	if next > 0 {
		progress(s.cmd, "Resuming from %s", into.End().Format(time.RFC3339))
	}
	if earlier != nil {
		stored := earlier.Grid()
		from, to := max(next, stepAfter(stored.Time(-1))), stepAfter(earlier.End().Add(-rereadSpan))
		if from < to {
			if err := s.query(store, wanted.Part(next, from), into); err != nil {
				return err
			}
			progress(s.cmd, "Keeping %s of usage from the earlier snapshot", sizing.Span(wanted.Span(to-from)))
			shift := int(wanted.Start.Sub(stored.Start) / wanted.Step)
			if err := into.WriteSteps(earlier, from+shift, to+shift); err != nil {
				return err
			}
			next = to
		}
	}
	if err := s.query(store, wanted.Part(next, wanted.Steps), into); err != nil {
		return err
	}
	if got := into.Grid(); got.Span(got.Steps) < time.Duration(s.live.history)*9/10 {
		s.note(fmt.Sprintf("Prometheus has %s of the %s that were asked for.", sizing.Span(got.Span(got.Steps)), sizing.Span(time.Duration(s.live.history))))
	}
	return nil
}

// query appends one stretch of history from the store.
func (s *sources) query(store *prometheus.Store, grid usage.Grid, into *snapshot.Writer) error {
	if grid.Steps == 0 {
		return nil
	}
	containers := map[string]int{}
	for _, namespace := range s.objects.Namespaces {
		containers[namespace.Name] = 0
	}
	for _, controller := range s.objects.Controllers {
		containers[controller.Namespace] += 0 // its pods may all be gone
	}
	for _, pod := range s.objects.Pods {
		containers[pod.Namespace] += len(pod.Spec.Containers)
	}

	progress(s.cmd, "Reading %s of usage from Prometheus at %s", sizing.Span(grid.Span(grid.Steps)), store.Name)
	ctx, stop := interruptible(s.cmd)
	defer stop()
	shown := 0
	notes, err := store.Collect(ctx, prometheus.Request{
		Grid: grid, Containers: containers, Deliver: into.WriteBatch,
		Progress: func(done int) {
			if tenths := 10 * done / grid.Steps; tenths > shown {
				shown = tenths
				progress(s.cmd, "  %3d%%, %d queries", 100*done/grid.Steps, store.Queries)
			}
		},
	})
	s.note(notes...)
	return err
}

// note adds sentences about the input, each once.
func (s *sources) note(notes ...string) {
	s.objects.Notes = slices.Compact(slices.Sorted(slices.Values(append(s.objects.Notes, notes...))))
}
