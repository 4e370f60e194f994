// Package usage summarises a cluster's usage history for the workloads that exist today, and replays it on placements
// of their pods.
//
// A history can be far larger than memory, so it is read as blocks of time in a fixed number of passes. Samples keep
// their alignment in time throughout, because a node is overloaded only if its pods' peaks coincide.
package usage

import (
	"cmp"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// History is the samples of many containers on one grid of time.
type History interface {
	Grid() Grid
	// Series describes each container. The order must not depend on the order of the input.
	Series() []Series
	// Scan visits, in order, blocks that together cover at least the steps in [from, to). A block is valid only during the
	// call, and must not be changed. Scan is safe for concurrent use. After an error, the caller must discard what it has
	// computed from the blocks.
	Scan(from, to int, visit func(Block)) error
}

// Grid is a run of equal steps. A step is one sampling interval. A sample covers the step that ends at its time.
type Grid struct {
	// Start is the time of step 0.
	Start time.Time
	Step  time.Duration
	Steps int
}

// Time returns the time of a step.
func (g Grid) Time(step int) time.Time { return g.Start.Add(time.Duration(step) * g.Step) }

// Span returns how long a number of steps lasts.
func (g Grid) Span(steps int) time.Duration { return time.Duration(steps) * g.Step }

// Part returns the grid of the steps in [from, to).
func (g Grid) Part(from, to int) Grid {
	return Grid{Start: g.Time(from), Step: g.Step, Steps: to - from}
}

// StepsIn returns how many steps it takes to cover a duration, and at least one.
func (g Grid) StepsIn(d time.Duration) int { return max(1, int((d+g.Step-1)/g.Step)) }

// Series identifies the samples of one container of one pod, or with no
// container, of the whole pod. The node and the owner are optional.
type Series struct {
	Namespace, Pod, Container string
	Node                      string
	OwnerKind, OwnerName      string
	// PeakRSS is the most bytes of memory that were not page cache, or 0 if that is unknown.
	PeakRSS int64
	// Requests and GPUs are the most that the container requested. They are zero if that is unknown.
	Requests cluster.Amounts
	GPUs     int64
	// Kills says whether the source of the metrics records the container's OOM kills. It is empty if the source does
	// not say.
	Kills KillRecord
}

// KillRecord says whether a source would have recorded a container's OOM kills.
type KillRecord string

// The values of KillRecord.
const (
	// KillsRecorded means that the source has a counter of the container's restarts.
	KillsRecorded KillRecord = "recorded"
	// KillsMissing means that the source looked for a record of the container's kills, and found none.
	KillsMissing KillRecord = "missing"
	// KillsUnexplained means that the container restarted, and the source does not say why.
	KillsUnexplained KillRecord = "unexplained"
)

// With combines the records of two stretches of one container's history. KillsRecorded wins over KillsMissing, because
// a counter of restarts may be missing at the edge of a stretch. KillsUnexplained wins over both.
func (k KillRecord) With(other KillRecord) KillRecord {
	order := []KillRecord{"", KillsMissing, KillsRecorded, KillsUnexplained}
	return order[max(0, slices.Index(order, k), slices.Index(order, other))]
}

// MaxSeries is the most series that a history may have: as many as 300,000 containers that are replaced every day for a
// month.
const MaxSeries = 10_000_000

// CompareSeries orders series by name.
func CompareSeries(a, b Series) int {
	return cmp.Or(
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod),
		cmp.Compare(a.Container, b.Container), cmp.Compare(a.Node, b.Node))
}

// Block holds the steps in [First, First+Len) of the series that have a sample there.
type Block struct {
	First, Len int
	// Rows is in the order of the series.
	Rows []Row
}

// Row is one series' part of a block. Each of its slices is a column, which has a value for every step. A step with no
// sample has NaN, which is called a gap.
type Row struct {
	// Series is a position in History.Series.
	Series int
	// Use holds mean millicores and peak bytes of working set.
	Use [cluster.Resources][]float32
	// Throttled is the share of CFS periods that were throttled, and OOMKills is the number of kills in each step. Each is
	// nil if it was not recorded.
	Throttled, OOMKills []float32
	// NoGaps may be set if Use has no gap, so that readers need not look for one.
	NoGaps bool
}

// crop keeps only the steps in [first, first+steps) of each column.
func (r *Row) crop(first, steps int) {
	for _, column := range [...]*[]float32{&r.Use[cluster.CPU], &r.Use[cluster.Memory], &r.Throttled, &r.OOMKills} {
		if *column != nil {
			*column = (*column)[first:][:steps]
		}
	}
}

// Batch is a stretch of history with its own list of series, as a source of metrics delivers it.
type Batch struct {
	Grid Grid
	// Rows refers to Series by position, and spans the whole grid.
	Series []Series
	Rows   []Row
}
