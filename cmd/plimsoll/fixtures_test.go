package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
)

// This file has the inputs and the helpers that the other test files share.

const (
	smallCluster = "testdata/common/cluster.yaml"
	usageHeader  = "timestamp,namespace,pod,container,cpu_cores,memory_bytes,throttled_ratio,oom_kills\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeUsage writes five days of usage for the small cluster's web pods, in steps of six hours, and returns the file's path.
func writeUsage(tb testing.TB) string {
	tb.Helper()
	var csv strings.Builder
	csv.WriteString(usageHeader)
	for step := range 20 {
		for pod := range 3 {
			fmt.Fprintf(&csv, "%d,shop,web-%d,app,0.%d,%dMi,0,0\n", 1772409600+step*6*3600, pod, 1+step%4, 900+step)
		}
	}
	return tempFile(tb, "usage.csv", csv.String())
}

// tempFile writes a file into a temporary folder, and returns its path.
func tempFile[Text string | []byte](tb testing.TB, name string, content Text) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// runCommand runs plimsoll in this process.
func runCommand(tb testing.TB, stdin []byte, args ...string) (stdout, stderr string, code int) {
	tb.Helper()
	var out, errOut strings.Builder
	code = cli.Main(tb.Context(), append([]string{"plimsoll"}, args...), bytes.NewReader(stdin), &out, &errOut)
	return out.String(), errOut.String(), code
}

const snapshotHeaderSize = 28

// withHeader makes a snapshot of frames, by adding a valid header with the right checksums.
func withHeader(frames []byte) []byte {
	order := binary.LittleEndian
	table := crc32.MakeTable(crc32.Castagnoli)
	header := order.AppendUint32(order.AppendUint64(order.AppendUint32([]byte(snapshot.Magic), 2), uint64(len(frames))),
		crc32.Checksum(frames, table))
	return slices.Concat(order.AppendUint32(header, crc32.Checksum(header, table)), frames)
}

// collectSnapshot returns the bytes of a snapshot of the small cluster and its usage.
func collectSnapshot(tb testing.TB) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "snapshot")
	tb.Setenv("XDG_CACHE_HOME", tb.TempDir())
	if _, stderr, code := runCommand(tb, nil, "collect", "-f", smallCluster, "--usage", writeUsage(tb), "--out", path); code != 0 {
		tb.Fatal(stderr)
	}
	return must(os.ReadFile(path))
}
