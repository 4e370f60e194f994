package files

import (
	"bytes"
	"slices"
)

// These markers surround each container's log in the output of kubectl cluster-info dump.
var (
	logStart = []byte("==== START logs for ")
	logEnd   = []byte("==== END logs for ")
)

// blankLogs overwrites the pod logs in the output of kubectl cluster-info dump with spaces, and keeps the newlines so
// that line numbers stay right. A log can hold anything, even other markers, so it ends only at the marker that names
// its own container. blankLogs reports whether the text ends inside a log.
func blankLogs(data []byte) (cut bool) {
	for at := 0; ; {
		start := indexAtLineStart(data, logStart, at)
		if start < 0 {
			return cut
		}
		header, _, _ := bytes.Cut(data[start+len(logStart):], []byte("\n"))
		closing := slices.Concat(logEnd, bytes.TrimSpace(header))
		end := bytes.Index(data[start:], closing)
		cut = end < 0
		at = start + end + len(closing)
		if cut {
			at = len(data)
		}
		for i := start; i < at; i++ {
			if data[i] != '\n' {
				data[i] = ' '
			}
		}
	}
}

// indexAtLineStart returns the position of the first line, at from or later, that starts with a prefix, or -1.
func indexAtLineStart(data, prefix []byte, from int) int {
	for {
		i := bytes.Index(data[from:], prefix)
		if i < 0 {
			return -1
		}
		from += i
		if from == 0 || data[from-1] == '\n' {
			return from
		}
		from++
	}
}
