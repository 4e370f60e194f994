package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/internal/source/text"
	"plimsoll.dev/plimsoll/internal/source/usagecsv"
)

// sourceFlags say where a cluster and its history come from.
type sourceFlags struct {
	files, usage []string
	demo         bool
	live         liveFlags
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "`PATH` of objects or a snapshot, instead of the live cluster: a file, a folder, or - for stdin; repeatable")
	flags.StringArrayVar(&f.usage, "usage", nil, "`FILE` of usage history as CSV, or - for stdin; repeatable")
	flags.BoolVar(&f.demo, "demo", false, "use a built-in, synthetic cluster of 40 nodes")
	f.live.register(cmd)
}

// check also takes the command's other paths, of which only one in all may be stdin.
func (f *sourceFlags) check(paths ...string) error {
	fromStdin := slices.DeleteFunc(slices.Concat(f.files, f.usage, paths), func(path string) bool { return path != text.Stdin })
	switch connection := f.live.kube.Given(); {
	case f.demo && (len(f.files)+len(f.usage) > 0 || f.live.hasURL()):
		return errors.New("--demo has its own cluster and history, so it cannot be used with -f, --usage or --prometheus")
	case len(f.usage) > 0 && f.live.hasURL():
		return errors.New("--usage and --prometheus both give a history; choose one")
	case connection != "" && !f.isLive():
		return fmt.Errorf("--%s is for a live cluster, so it cannot be used with -f or --demo", connection)
	case len(fromStdin) > 1:
		return errors.New("only one input can come from stdin")
	default:
		return f.live.check()
	}
}

func (f *sourceFlags) isLive() bool { return !f.demo && len(f.files) == 0 }

// sources is a cluster's objects and, once it is opened, their history.
type sources struct {
	*sourceFlags
	cmd     *cobra.Command
	objects *cluster.Objects
	// history and client may be nil.
	history usage.History
	client  *kube.Client
	closers []func() error
}

// withSources reads the objects, calls use, and then releases every temporary file.
// Namespace is where to look if the cluster as a whole may not be read.
func (f *sourceFlags) withSources(cmd *cobra.Command, namespace string, use func(*sources) error) (err error) {
	s := &sources{sourceFlags: f, cmd: cmd}
	defer func() {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
	}()
	switch {
	case f.demo:
		s.objects, s.history = demo.Generate()
	case f.isLive():
		err = s.readLive(namespace)
	default:
		err = s.readFiles()
	}
	if err != nil {
		return err
	}
	return use(s)
}

func (s *sources) readFiles() error {
	reader, stdin := files.NewReader(), bufio.NewReader(s.cmd.InOrStdin())
	var stored *cluster.Provenance
	for _, path := range s.files {
		stdin := stdin
		// A pipe, as from <(...), can be looked into only once, just as stdin.
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			pipe, err := os.Open(path)
			if err != nil {
				return err
			}
			path, stdin, s.closers = text.Stdin, bufio.NewReader(pipe), append(s.closers, pipe.Close)
		}
		snap, err := s.openSnapshot(path, stdin)
		switch {
		case err != nil:
		case snap == nil:
			err = reader.ReadPath(path, stdin)
		case stored != nil:
			err = errors.New("only one snapshot can be read at a time")
		default:
			stored = &cluster.Provenance{}
			if *stored, err = snap.ReadObjects(reader); snap.Grid().Steps > 0 {
				s.history = snap
			}
		}
		if err != nil {
			return err
		}
	}
	var err error
	if s.objects, err = reader.Objects(); err == nil && stored != nil {
		stored.Incomplete, stored.Whole = cmp.Or(stored.Incomplete, s.objects.Incomplete), stored.Whole && len(s.files) == 1
		stored.SetAside = append(stored.SetAside, s.objects.SetAside...)
		s.objects.Provenance = *stored
	}
	return err
}

// openSnapshot returns nil for a path that is anything else, or that cannot be read at all.
func (s *sources) openSnapshot(path string, stdin *bufio.Reader) (*snapshot.Snapshot, error) {
	name := text.Name(path)
	var snap *snapshot.Snapshot
	var err error
	if path != text.Stdin {
		if !snapshot.Is(path) {
			return nil, nil
		}
		snap, err = snapshot.Open(path, name)
	} else if head, _ := stdin.Peek(len(snapshot.Magic)); string(head) == snapshot.Magic {
		snap, err = s.spoolSnapshot(stdin, name)
	}
	if snap != nil {
		s.closers = append(s.closers, snap.Close)
	}
	return snap, err
}

// spoolSnapshot copies one to a temporary file, since a history is read several times.
func (s *sources) spoolSnapshot(from io.Reader, name string) (*snapshot.Snapshot, error) {
	file, err := os.CreateTemp("", "plimsoll-")
	if err != nil {
		return nil, err
	}
	if os.Remove(file.Name()) != nil { // where an open file can go at once, even a crash leaves nothing
		s.closers = append(s.closers, func() error { return os.Remove(file.Name()) })
	}
	if _, err := io.Copy(file, from); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: cannot be copied to %s: %w", name, os.TempDir(), text.Cause(err)), file.Close())
	}
	return snapshot.FromFile(file, name)
}

// openHistory opens whatever history the flags name. One from Prometheus goes
// through a temporary snapshot, so that it is asked for once however often it is read.
func (s *sources) openHistory() error {
	if len(s.usage) > 0 {
		csv, err := usagecsv.Read(s.usage, s.cmd.InOrStdin())
		if err == nil {
			s.history, s.closers = csv, append(s.closers, csv.Close)
		}
		return err
	}
	store, err := s.findStore()
	if store == nil || err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "plimsoll-")
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(folder) })
	writer, err := snapshot.Append(filepath.Join(folder, "history"))
	if err != nil {
		return err
	}
	_ = os.RemoveAll(folder) // where an open file can go at once, even a crash leaves nothing
	s.history, s.closers = nil, append(s.closers, writer.Close)
	if err = s.fetch(store, nil, writer); err == nil && writer.Grid().Steps > 0 {
		s.history = writer
	}
	return err
}
