// Package usage summarises a cluster's usage history for the workloads that
// exist today, and replays it on placements of their pods.
//
// A history can be far larger than memory, so it is read as blocks of time in
// a fixed number of passes. Samples keep their alignment in time throughout,
// because whether peaks coincide is the whole question.
package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// History is the samples of many containers on one grid of time.
type History interface {
	Grid() Grid
	// Series describes each container. Its order must not depend on the order of the input.
	Series() []Series
	// Scan visits, in order, blocks that together cover at least the steps in
	// [from, to). A block is valid only during the call, and must not be changed. Calls may overlap.
	// After an error, what was visited counts for nothing.
	Scan(from, to int, visit func(Block)) error
}

// Grid is a run of equal steps. A sample covers the step that ends at its time.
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
	// PeakRSS is the most memory that was not page cache, or 0 if that is unknown.
	PeakRSS int64
	// Requests and GPUs are the most that the container requested. They are zero if that is unknown.
	Requests cluster.Amounts
	GPUs     int64
	// Kills is empty if the source does not say whether it records OOM kills.
	Kills KillRecord
}

// KillRecord says whether a source would have recorded a container's OOM kills.
type KillRecord string

// The answers.
const (
	KillsRecorded KillRecord = "recorded"
	KillsMissing  KillRecord = "missing"
	// KillsUnexplained means that the container restarted, and the source has no reason for that.
	KillsUnexplained KillRecord = "unexplained"
)

// With combines the records of two stretches of one container's history. A counter of restarts
// may be missing at the edge of a stretch, but a restart with no reason is never made up for.
func (k KillRecord) With(other KillRecord) KillRecord {
	order := []KillRecord{"", KillsMissing, KillsRecorded, KillsUnexplained}
	return order[max(0, slices.Index(order, k), slices.Index(order, other))]
}

// MaxSeries is the most that a history may have: as many as 300,000 containers that are replaced every day for a month.
const MaxSeries = 10_000_000

// CompareSeries orders series by name.
func CompareSeries(a, b Series) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Node, b.Node))
}

// Block holds the steps in [First, First+Len) of the series that have a sample there.
type Block struct {
	First, Len int
	// Rows is in the order of the series.
	Rows []Row
}

// Row is one series' part of a block. Each column has a value for every step, or a Gap.
type Row struct {
	Series int
	// Use holds mean millicores and peak bytes of working set.
	Use [cluster.Resources][]float32
	// Throttled is the share of CFS periods that were throttled. It and
	// OOMKills are nil if they were not recorded.
	Throttled, OOMKills []float32
	// Whole may be set if Use has no gap, which saves looking for one.
	Whole bool
}

// Batch is a stretch of history that names its own series, as a source delivers it.
type Batch struct {
	Grid Grid
	// Rows refers to Series by position, and spans the whole grid.
	Series []Series
	Rows   []Row
}

// Gaps returns a column with no samples.
func Gaps(steps int) []float32 { return slices.Repeat([]float32{Gap()}, steps) }

// Gap returns the value that stands for no sample.
func Gap() float32 { return float32(math.NaN()) }

// IsGap reports whether a value stands for no sample.
func IsGap(v float32) bool { return v != v } // math.IsNaN would convert first

// hasGap reports whether any of a column's values does. Their sum is then a gap too.
func hasGap(column []float32) bool {
	var a, b, c, d float32
	for ; len(column) >= 4; column = column[4:] {
		a, b, c, d = a+column[0], b+column[1], c+column[2], d+column[3]
	}
	for _, v := range column {
		a += v
	}
	return IsGap(a + b + c + d)
}

// Sample narrows a measurement to a column's precision, never downwards.
func Sample(v float64) float32 {
	narrow := float32(v)
	if float64(narrow) < v {
		return math.Nextafter32(narrow, float32(math.Inf(1)))
	}
	return narrow
}

// Table is a History that is held whole in memory.
type Table struct {
	grid   Grid
	series []Series
	rows   []Row
}

// NewTable returns a table with no series.
func NewTable(grid Grid) *Table { return &Table{grid: grid} }

// Add appends a series whose columns span the whole grid.
func (t *Table) Add(series Series, columns Row) {
	columns.Series = len(t.series)
	t.series, t.rows = append(t.series, series), append(t.rows, columns)
}

// Grid implements History.
func (t *Table) Grid() Grid { return t.grid }

// Series implements History.
func (t *Table) Series() []Series { return t.series }

// Scan implements History.
func (t *Table) Scan(from, to int, visit func(Block)) error {
	const blockSteps = 256
	rows := make([]Row, len(t.rows))
	for first := from; first < to; first += blockSteps {
		steps := min(blockSteps, to-first)
		for i := range rows {
			rows[i] = t.rows[i]
			rows[i].cut(first, steps)
		}
		visit(Block{First: first, Len: steps, Rows: rows})
	}
	return nil
}
