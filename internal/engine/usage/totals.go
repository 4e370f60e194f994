package usage

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// stepTotals adds up one resource over the replicas of a container. It covers one block of the usage history, and each
// slice is indexed by the step, or sampling interval, within that block.
type stepTotals struct {
	// pods counts the replicas that have a sample.
	pods []int32
	// sum is the sum of their samples, and peak is the largest.
	sum  []float64
	peak []float32
}

// reset empties the totals, and sizes them for a block.
func (t *stepTotals) reset(steps int) {
	t.pods = zeroed(t.pods, steps)
	t.sum = zeroed(t.sum, steps)
	t.peak = zeroed(t.peak, steps)
}

// addRows adds one resource of the rows. A row is one replica's samples: a column of values for each resource, with NaN
// for a gap. The sums are exactly those of adding the rows one by one, in order.
func (t *stepTotals) addRows(rows []Row, r cluster.Resource) {
	// Gaps are rare, so every row is counted at every step, and addFrom subtracts the gaps.
	for i := range t.pods {
		t.pods[i] += int32(len(rows))
	}
	for ; len(rows) >= 4; rows = rows[4:] {
		done := t.addFour(rows[0].Use[r], rows[1].Use[r], rows[2].Use[r], rows[3].Use[r])
		for i := range 4 {
			t.addFrom(rows[i].Use[r], done)
		}
	}
	for i := range rows {
		t.addFrom(rows[i].Use[r], 0)
	}
}

// addFour adds four columns at once, up to the first step at which any has a gap. It returns the number of steps added.
func (t *stepTotals) addFour(w, x, y, z []float32) int {
	// Cutting the slices to one length removes the bounds checks from the loop.
	steps := len(t.sum)
	sum, peak := t.sum[:steps], t.peak[:steps]
	w = w[:steps]
	x = x[:steps]
	y = y[:steps]
	z = z[:steps]
	for i := range sum {
		total := sum[i] + float64(w[i]) + float64(x[i]) + float64(y[i]) + float64(z[i])
		if math.IsNaN(total) {
			return i
		}
		sum[i] = total
		highest := max(orderedBits(peak[i]), orderedBits(w[i]), orderedBits(x[i]), orderedBits(y[i]), orderedBits(z[i]))
		peak[i] = math.Float32frombits(uint32(highest))
	}
	return steps
}

// addFrom adds one column from a step on. The column must already be counted in pods.
func (t *stepTotals) addFrom(column []float32, from int) {
	column = column[from:]
	pods := t.pods[from:][:len(column)]
	sum := t.sum[from:][:len(column)]
	peak := t.peak[from:][:len(column)]
	for i, v := range column {
		if IsGap(v) {
			pods[i]--
			continue
		}
		sum[i] += float64(v)
		peak[i] = larger(peak[i], v)
	}
}

// level returns the value that stands for all the replicas at a step: the highest memory, or the mean CPU.
// At least one replica must have a sample at that step.
func (t *stepTotals) level(r cluster.Resource, step int) float32 {
	if r == cluster.Memory {
		return t.peak[step]
	}
	return float32(t.sum[step] / float64(t.pods[step]))
}

// orderedBits returns an integer that sorts as the sample does. The sample must not be negative or a gap.
func orderedBits(v float32) int32 { return int32(math.Float32bits(v)) }

// larger is max for two samples. The built-in max is slower on floats, because it has to handle NaN.
func larger(a, b float32) float32 {
	return math.Float32frombits(uint32(max(orderedBits(a), orderedBits(b))))
}

// zeroed returns a slice of zero values, in the memory of s if that is large enough.
func zeroed[T any](s []T, length int) []T {
	s = slices.Grow(s[:0], length)[:length]
	clear(s)
	return s
}
