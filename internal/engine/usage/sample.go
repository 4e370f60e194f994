package usage

import (
	"math"
	"slices"
)

// A column is a slice of samples of one metric, with one value for each step, or sampling interval, of a usage history.
// A step with no sample is a gap, and holds NaN.

// Gaps returns a column with no samples.
func Gaps(steps int) []float32 { return slices.Repeat([]float32{Gap()}, steps) }

// Gap returns the value that stands for no sample.
func Gap() float32 { return float32(math.NaN()) }

// IsGap reports whether a value stands for no sample.
func IsGap(v float32) bool { return v != v } // Only NaN differs from itself. math.IsNaN would convert to float64 first.

// hasGap reports whether a column has any gap. A gap is NaN, so it makes the sum of the column NaN too. The four
// partial sums let the CPU add in parallel.
func hasGap(column []float32) bool {
	var a, b, c, d float32
	for ; len(column) >= 4; column = column[4:] {
		a += column[0]
		b += column[1]
		c += column[2]
		d += column[3]
	}
	for _, v := range column {
		a += v
	}
	return IsGap(a + b + c + d)
}

// Sample converts a measurement to a column's precision. It rounds up, so that no peak is understated.
func Sample(v float64) float32 {
	narrow := float32(v)
	if float64(narrow) < v {
		return math.Nextafter32(narrow, float32(math.Inf(1)))
	}
	return narrow
}

func fillGaps(column []float32) {
	gap := Gap()
	for i := range column {
		column[i] = gap
	}
}
