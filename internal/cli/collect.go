package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/internal/source/text"
)

type collectFlags struct {
	sourceFlags
	out, namespace string
	watch          watchFlags
}

func newCollectCommand() *cobra.Command {
	var f collectFlags
	cmd := &cobra.Command{
		Use:   "collect --out FILE",
		Short: "Save a cluster and its usage history as one snapshot file",
		Long: `Save what the other commands read as one compressed, checksummed file, which
they take with -f. It holds no secrets. The file appears only when it is whole,
and a run that is interrupted resumes when it is started again.

If the file is already a snapshot of this cluster, only the hours since are
fetched from Prometheus. A file that is not a snapshot is never replaced.

With no Prometheus, --watch samples metrics-server or the kubelets until it is
stopped, and appends each step to the file.`,
		Example: `  plimsoll collect --out prod.snapshot
  plimsoll collect --out prod.snapshot --prometheus https://metrics.example.com --history 28d
  plimsoll collect --out prod.snapshot --watch`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(f.check(), f.watch.check(cmd, &f.sourceFlags)); err != nil {
				return err
			}
			if f.out == "" || f.out == text.Stdin {
				return errors.New("--out must name the file to write")
			}
			if err := snapshot.CheckDestination(f.out); err != nil {
				return err
			}
			return f.withSources(cmd, f.namespace, func(s *sources) error {
				if s.readKubelets(); f.watch.enabled {
					return f.watch.run(s, f.out, f.namespace)
				}
				return collect(s, f.out)
			})
		},
	}
	f.register(cmd)
	f.watch.register(cmd)
	cmd.Flags().StringVar(&f.out, "out", "", "`FILE` to write")
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "`NAMESPACE` to read if the cluster as a whole is forbidden")
	return cmd
}

func collect(s *sources, out string) (err error) {
	var store *prometheus.Store
	if len(s.usage) > 0 {
		s.objects.HistorySource = ""
		err = s.openHistory()
	} else {
		store, err = s.findStore()
	}
	if err != nil {
		return err
	}
	// Only a history from Prometheus is slow enough to resume, and only from the same one.
	settings := []string{rand.Text()}
	if store != nil {
		settings = []string{store.Identity(), s.live.history.String(), s.live.step.String()}
	}
	draft, err := snapshot.NewDraft(out, settings...)
	if err != nil {
		return err
	}
	if store != nil {
		s.objects.Notes = append(s.objects.Notes, draft.Provenance().Notes...)
		err = s.refresh(store, out, draft.Writer)
	} else if s.history != nil {
		err = draft.WriteHistory(s.history)
	}
	if err == nil {
		err = draft.WriteObjects(s.objects)
	}
	grid := draft.Grid()
	switch {
	case err != nil && store != nil && grid.Steps > 0:
		// The run that resumes has to know what this one found lacking.
		noteErr := draft.WriteObjects(&cluster.Objects{Provenance: cluster.Provenance{Notes: s.objects.Notes}})
		return errors.Join(fmt.Errorf("%w; %s was not written, and the same command will resume", err, out), noteErr, draft.Close())
	case err != nil:
		return errors.Join(err, draft.Discard())
	}
	if err := draft.Publish(); err != nil {
		return fmt.Errorf("writing %s: %w", out, err)
	}

	history := "no usage history"
	if grid.Steps > 0 {
		history = sizing.Span(grid.Span(grid.Steps)) + " of usage"
	}
	for _, note := range s.objects.Notes {
		progress(s.cmd, "%s", note)
	}
	for _, aside := range s.objects.SetAside {
		progress(s.cmd, "%s", aside)
	}
	if kinds := s.objects.Forbidden; len(kinds) > 0 {
		progress(s.cmd, "Listing these kinds is forbidden, so plans will be more cautious: %s.", strings.Join(kinds, ", "))
	}
	progress(s.cmd, "Wrote %s: %d nodes, %d pods, %s.", out, len(s.objects.Nodes), len(s.objects.Pods), history)
	return nil
}
