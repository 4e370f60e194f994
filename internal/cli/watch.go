package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

const (
	// readingInterval is metrics-server's usual resolution.
	readingInterval = 15 * time.Second
	// objectsInterval is how often the objects are read again, to learn new pods' owners,
	// and storedInterval how often they are also stored.
	objectsInterval = 30 * time.Minute
	storedInterval  = 6 * time.Hour
)

type watchFlags struct {
	enabled  bool
	duration v1alpha1.Duration
}

func (f *watchFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.enabled, "watch", false, "sample usage from now on, and append it to the file")
	cmd.Flags().TextVar(&f.duration, "duration", v1alpha1.Duration(0), "`DURATION` after which --watch stops; 0s is until it is interrupted")
}

func (f *watchFlags) check(cmd *cobra.Command, s *sourceFlags) error {
	switch {
	case f.enabled && (!s.isLive() || len(s.usage) > 0 || s.live.hasURL()):
		return errors.New("--watch samples a live cluster, so it cannot be used with -f, --demo, --usage or --prometheus")
	case f.duration < 0 || (!f.enabled && cmd.Flags().Changed("duration")):
		return errors.New("--duration needs --watch, and must not be negative")
	default:
		return nil
	}
}

// watcher samples a cluster into a snapshot.
type watcher struct {
	*sources
	namespace string
	writer    *snapshot.Writer
	meter     kube.Meter
	step      time.Duration

	cluster      *cluster.Cluster
	read, stored time.Time
}

func (f *watchFlags) run(s *sources, out, namespace string) (err error) {
	ctx, stop := interruptible(s.cmd)
	defer stop()
	w := &watcher{sources: s, namespace: namespace, step: time.Duration(s.live.step), cluster: cluster.Build(s.objects), read: time.Now()}
	if w.meter, err = s.client.Meter(ctx, s.objects.Nodes); err != nil {
		return err
	}
	if err := w.open(out); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.writer.Close()) }()

	if f.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(f.duration))
		defer cancel()
	}
	progress(s.cmd, "Sampling %s into %s in steps of %s. Stop with Ctrl-C at any time.", w.meter.Name, out, v1alpha1.Duration(w.step))
	for ctx.Err() == nil {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		if err := w.takeStep(ctx); err != nil {
			return err
		}
	}
	stop() // a second Ctrl-C ends the program

	// Leave the file with the cluster as it is now.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	w.read, w.stored = time.Time{}, time.Time{}
	return w.refresh(last)
}

// open continues a snapshot of the same cluster, on its own step, or starts one.
func (w *watcher) open(out string) (err error) {
	if _, err := os.Stat(out); errors.Is(err, fs.ErrNotExist) {
		draft, err := snapshot.NewDraft(out, rand.Text())
		if err != nil {
			return err
		}
		if err := draft.WriteObjects(w.objects); err != nil {
			return errors.Join(err, draft.Discard())
		}
		if err := draft.Publish(); err != nil {
			return err
		}
		w.stored = time.Now()
	}
	if w.writer, err = snapshot.Append(out); err != nil {
		return err
	}
	reader := files.NewReader()
	var earlier *cluster.Objects
	if _, err = w.writer.ReadObjects(reader); err == nil {
		earlier, err = reader.Objects()
	}
	switch grid := w.writer.Grid(); {
	case err != nil:
	case cluster.Build(earlier).Info.ID != w.cluster.Info.ID:
		err = fmt.Errorf("%s is a snapshot of another cluster", out)
	case grid.Steps > 0 && grid.Step != w.step && w.cmd.Flags().Changed("step"):
		err = fmt.Errorf("%s has steps of %s, so --step cannot be changed", out, v1alpha1.Duration(grid.Step))
	case grid.Steps > 0:
		w.step = grid.Step
	}
	if err != nil {
		return errors.Join(err, w.writer.Close())
	}
	return nil
}

// takeStep takes readings until the step ends or the watch is stopped, and
// stores them. A reading that fails is a gap: the watch outlasts outages.
func (w *watcher) takeStep(ctx context.Context) error {
	end := time.Now().Truncate(w.step).Add(w.step)
	tally, failure := kube.Tally{}, error(nil)
	for ctx.Err() == nil && time.Now().Before(end) {
		pause := time.After(min(readingInterval, time.Until(end)))
		readings, err := w.meter.Read(ctx, w.objects.Nodes)
		if tally.Add(readings); ctx.Err() == nil {
			failure = cmp.Or(err, failure)
		}
		select {
		case <-ctx.Done():
		case <-pause:
		}
	}
	if failure != nil {
		progress(w.cmd, "Some readings up to %s are missing: %v", end.Format(time.TimeOnly), failure)
	}
	if !end.After(w.writer.End()) {
		return nil // an earlier run stored this step as it stopped
	}
	return w.writer.WriteBatch(tally.Batch(end.UTC(), w.step, w.cluster))
}

// refresh reads and stores the objects again if that is due.
func (w *watcher) refresh(ctx context.Context) error {
	if time.Since(w.read) >= objectsInterval {
		if objects, err := w.client.Objects(ctx, w.namespace); err != nil {
			progress(w.cmd, "Keeping the objects that were read before: %v", err)
		} else {
			objects.Kubelets = w.objects.Kubelets
			w.objects, w.cluster, w.read = objects, cluster.Build(objects), time.Now()
		}
	}
	if time.Since(w.stored) < storedInterval {
		return nil
	}
	w.stored = time.Now()
	return w.writer.WriteObjects(w.objects)
}
