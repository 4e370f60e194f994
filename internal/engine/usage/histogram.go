package usage

import (
	"math"
	"slices"
)

// A bucket is a float32 with its mantissa cut to seven bits.
const bucketShift = 23 - 7

// HistogramError bounds how far a Histogram's quantile is above the true one.
// It is never below.
const HistogramError = 1.0 / 128

// floor is where the buckets start: a sixteenth of a millicore or byte.
const floor = 1.0 / 16

// Histogram counts non-negative samples in buckets of equal relative width.
// Its results depend on the samples and not on their order. The zero value is empty.
type Histogram struct {
	first  uint32 // the bucket of counts[0]
	counts []uint32
	tiny   int // samples under the floor
	total  int
	peak   float32
	// tinyPeak is the largest sample under the floor, usually zero.
	tinyPeak float32
}

// Add counts a sample.
func (h *Histogram) Add(v float32) {
	h.total++
	h.peak = larger(h.peak, v)
	if v < floor {
		h.tiny++
		h.tinyPeak = max(h.tinyPeak, v)
		return
	}
	bucket := math.Float32bits(v) >> bucketShift
	if i := bucket - h.first; i < uint32(len(h.counts)) { // wraps around if bucket is lower
		h.counts[i]++
		return
	}
	h.extend(bucket)
	h.counts[bucket-h.first]++
}

// addAll counts a column's samples.
func (h *Histogram) addAll(column []float32) {
	first, counts, peak, added := h.first, h.counts, h.peak, 0
	for _, v := range column {
		if i := math.Float32bits(v)>>bucketShift - first; v >= floor && i < uint32(len(counts)) {
			counts[i]++
			if added++; v > peak {
				peak = v
			}
		} else if !IsGap(v) {
			h.Add(v)
			first, counts = h.first, h.counts
		}
	}
	h.total, h.peak = h.total+added, max(h.peak, peak)
}

func (h *Histogram) extend(bucket uint32) {
	const slack = 16
	switch {
	case len(h.counts) == 0:
		h.first, h.counts = bucket, make([]uint32, 1)
	case bucket < h.first:
		h.counts = slices.Concat(make([]uint32, h.first-bucket+slack), h.counts)
		h.first = bucket - slack
	default:
		h.counts = append(h.counts, make([]uint32, int(bucket-h.first)+1-len(h.counts))...)
	}
}

// Count returns the number of samples.
func (h *Histogram) Count() int { return h.total }

// Peak returns the largest sample, exactly.
func (h *Histogram) Peak() float64 { return float64(h.peak) }

// Quantile returns the least value that a share q of the samples do not exceed.
// The histogram must not be empty.
func (h *Histogram) Quantile(q float64) float64 {
	rank := max(1, int(math.Ceil(q*float64(h.total)-1e-9))) - h.tiny
	if rank <= 0 {
		return float64(h.tinyPeak)
	}
	for i, count := range h.counts {
		if rank -= int(count); rank <= 0 {
			return float64(min(h.peak, math.Float32frombits((h.first+uint32(i)+1)<<bucketShift)))
		}
	}
	return h.Peak()
}
