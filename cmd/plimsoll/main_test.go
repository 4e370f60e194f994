package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"plimsoll": main, "kubectl-plimsoll": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("XDG_CACHE_HOME", env.WorkDir+"/.cache")
			return os.CopyFS(env.WorkDir, os.DirFS("testdata/common"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"history": history, "refused": refused, "failed": failed,
			"unpack": unpack},
	})
}

// history writes a week of hourly usage: history FILE NAMESPACE,POD,CONTAINER,CORES,BYTES...
func history(ts *testscript.TestScript, _ bool, args []string) {
	var csv strings.Builder
	csv.WriteString("timestamp,namespace,pod,container,cpu_cores,memory_bytes\n")
	for hour := range 7 * 24 {
		for _, series := range args[1:] {
			fmt.Fprintf(&csv, "%s,%s\n", time.Date(2026, time.March, 2, hour+1, 0, 0, 0, time.UTC).Format(time.RFC3339), series)
		}
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(csv.String()), 0o600))
}

// refused runs plimsoll, and requires exit code 2 with nothing on stdout.
func refused(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("plimsoll", args...); err == nil || err.Error() != "exit status 2" || ts.ReadFile("stdout") != "" {
		ts.Fatalf("got %v, want exit status 2 and no output", err)
	}
}

// failed runs plimsoll, and requires exit code 1.
func failed(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("plimsoll", args...); err == nil || err.Error() != "exit status 1" {
		ts.Fatalf("got %v, want exit status 1", err)
	}
}

// unpack writes a snapshot's JSON frames as text: unpack SNAPSHOT FILE
func unpack(ts *testscript.TestScript, _ bool, args []string) {
	decoder, err := zstd.NewReader(nil)
	ts.Check(err)
	defer decoder.Close()
	var text []byte
	for rest := []byte(ts.ReadFile(args[0]))[snapshotHeaderSize:]; len(rest) > 0; {
		end := 5 + binary.LittleEndian.Uint32(rest[1:])
		if rest[0] != 'P' {
			text, err = decoder.DecodeAll(rest[5:end], text)
			ts.Check(err)
		}
		rest = rest[end:]
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), text, 0o600))
}
