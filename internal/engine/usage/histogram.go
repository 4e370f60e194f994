package usage

import (
	"math"
	"slices"
)

// bucketShift turns the bits of a float32 into its bucket, by keeping seven of the 23 bits of the mantissa.
const bucketShift = 23 - 7

// HistogramError bounds how far a Histogram's quantile is above the true one, as a share of it. The quantile is never
// below the true one.
const HistogramError = 1.0 / 128

// smallestBucket is where the buckets start: a sixteenth of a millicore or of a byte.
const smallestBucket = 1.0 / 16

// Histogram counts non-negative samples in buckets of equal relative width.
// Its results depend on the samples and not on their order. The zero value is empty.
type Histogram struct {
	// counts[i] is the number of samples in the bucket first+i.
	first  uint32
	counts []uint32
	// total counts all the samples, and peak is the largest.
	total int
	peak  float32
	// tiny counts the samples under smallestBucket, and tinyPeak is the largest of them, which is usually zero.
	tiny     int
	tinyPeak float32
}

// Add counts a sample.
func (h *Histogram) Add(v float32) {
	h.total++
	h.peak = larger(h.peak, v)
	if v < smallestBucket {
		h.tiny++
		h.tinyPeak = max(h.tinyPeak, v)
		return
	}
	bucket := math.Float32bits(v) >> bucketShift
	if i := bucket - h.first; i < uint32(len(h.counts)) { // If bucket is below first, i wraps around and is too large.
		h.counts[i]++
		return
	}
	h.extend(bucket)
	h.counts[bucket-h.first]++
}

// addAll is Add for each value of a slice, except the NaNs that stand for missing samples. It counts the samples of
// existing buckets in local variables, which is faster.
func (h *Histogram) addAll(column []float32) {
	first := h.first
	counts := h.counts
	peak := h.peak
	added := 0
	for _, v := range column {
		if i := math.Float32bits(v)>>bucketShift - first; v >= smallestBucket && i < uint32(len(counts)) {
			counts[i]++
			added++
			if v > peak {
				peak = v
			}
		} else if !IsGap(v) {
			h.Add(v)
			first = h.first
			counts = h.counts
		}
	}
	h.total += added
	h.peak = max(h.peak, peak)
}

// extend grows counts so that it includes a bucket.
func (h *Histogram) extend(bucket uint32) {
	const slack = 16 // This many extra buckets are added at the low end, where growing has to copy.
	switch {
	case len(h.counts) == 0:
		h.first = bucket
		h.counts = make([]uint32, 1)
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
	const roundingError = 1e-9
	rank := max(1, int(math.Ceil(q*float64(h.total)-roundingError))) - h.tiny
	if rank <= 0 {
		return float64(h.tinyPeak)
	}
	for i, count := range h.counts {
		rank -= int(count)
		if rank <= 0 {
			return float64(min(h.peak, math.Float32frombits((h.first+uint32(i)+1)<<bucketShift)))
		}
	}
	return h.Peak()
}
