package agent

import (
	"bufio"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/natefinch/atomic"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// This file saves the node agent's state in its state folder, and loads it after a restart of its container.

// These files last as long as the agent's pod, so only the version that wrote them reads them.
const (
	inputsFile = "knowledge.json"
	guardFile  = "guard.gob"
)

// savedInputs is what the agent last read from the API server. It is saved as JSON, so that a restarted agent can
// guard the node while the API server is away.
type savedInputs struct {
	Spec *v1alpha1.ColocationNodeSpec
	// Report is the report in the ColocationNode's status, which may be an earlier agent's.
	Report *v1alpha1.AgentReport `json:"-"`
	Pods   []*colocation.Pod
	// HasPods is set once the node's PodInventory has been read, even an empty one.
	HasPods bool
	// Enforcing is set while the node may have limits that the agent must undo.
	Enforcing bool
}

// restore loads the saved inputs, if there are any.
func (a *agent) restore() {
	var known savedInputs
	if a.load(inputsFile, func(r io.Reader) error { return json.NewDecoder(r).Decode(&known) }) {
		a.known = known
	}
}

func (a *agent) saveInputs() {
	a.save(inputsFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(&a.known) })
}

// loadGuard returns the saved Guard, or nil if there is none that can be read. A Guard is the state that the agent
// keeps to protect online pods from batch pods, such as their usage history and the recent evictions.
func (a *agent) loadGuard() *colocation.Guard {
	guard := &colocation.Guard{}
	if !a.load(guardFile, func(r io.Reader) error { return gob.NewDecoder(r).Decode(guard) }) {
		return nil
	}
	return guard
}

func (a *agent) saveGuard() {
	a.saved = time.Now()
	if a.guard != nil {
		a.save(guardFile, func(w io.Writer) error { return gob.NewEncoder(w).Encode(a.guard) })
	}
}

// load decodes a state file, and reports whether that worked. Like save, it only logs an error: it is better to guard
// the node without the files than not at all.
func (a *agent) load(name string, decode func(io.Reader) error) bool {
	file, err := os.Open(filepath.Join(a.StateDir, name))
	if err == nil {
		err = errors.Join(decode(bufio.NewReader(file)), file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.Log.Warn("Starting without saved state", "file", name, "err", err)
	}
	return err == nil
}

func (a *agent) save(name string, encode func(io.Writer) error) {
	if err := replaceFile(filepath.Join(a.StateDir, name), encode); err != nil {
		a.Log.Warn("Could not save state", "file", name, "err", err)
	}
}

// replaceFile replaces a file in one step, so that no reader sees half of it. It does not sync, as atomic.WriteFile
// would: the watchdog's heartbeat file is written through it every second, and the agent must not wait for the disk
// of a node that is under pressure.
func replaceFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	return atomic.ReplaceFile(file.Name(), path)
}
