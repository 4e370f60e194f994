package usage

// Levels summarises a container's use of one resource over a stretch of history, in millicores or bytes. A step is one
// sampling interval of that history.
//
// CPU is pooled over the replicas. Memory is that of the fullest replica at
// each step, since one size has to hold every one of them.
type Levels struct {
	// Steps counts the steps that have a sample. If it is zero, the other fields mean nothing.
	Steps  int
	Median float64
	// Busy is the mean use in the cluster's busiest steps, and at least the overall mean.
	Busy float64
	// High is the larger of P99 and the highest hourly mean, and at least Busy. The hourly mean catches a weekly peak,
	// which is too short to show in P99.
	High float64
	Peak float64
}

// levelStats accumulates the Levels of one resource.
type levelStats struct {
	histogram Histogram
	// steps counts the steps that have a sample, and sum adds up their levels. A step's level is the replicas' mean
	// CPU, or their highest memory.
	steps int
	sum   float64
	// hour is the mean of the last hour, and bestHour is the highest that mean has been.
	hour     movingMean
	bestHour float64
}

// levels returns the Levels so far, with Busy set to the overall mean. Levels.setBusy later gives Busy and High their
// final values.
func (m *levelStats) levels() Levels {
	if m.steps == 0 {
		return Levels{}
	}
	return Levels{
		Steps:  m.steps,
		Median: m.histogram.Quantile(0.5),
		Busy:   m.sum / float64(m.steps),
		High:   min(max(m.histogram.Quantile(0.99), m.bestHour), m.histogram.Peak()),
		Peak:   m.histogram.Peak(),
	}
}

// movingMean is the mean of the last len(ring) samples. It starts again after a gap that is at least as long.
type movingMean struct {
	// ring holds the samples, and next is the position in it for the next one.
	ring []float32
	next int
	// added counts the samples since the mean last started, and last is the step of the latest.
	added, last int
	sum         float64
}

// addAll adds the values of consecutive steps, starting at the step first. It returns the highest mean that a full ring
// had while they were added, or zero if the ring was never full.
func (m *movingMean) addAll(first int, values []float32) float64 {
	// The fields are copied so that they stay in registers.
	ring := m.ring
	added := m.added
	next := m.next
	last := m.last
	sum := m.sum
	highest := 0.0
	for i, v := range values {
		if IsGap(v) {
			continue
		}
		if first+i-last > len(ring) {
			added = 0
			next = 0
			sum = 0
		}
		if added >= len(ring) {
			sum -= float64(ring[next])
		}
		ring[next] = v
		last = first + i
		sum += float64(v)
		next++
		if next == len(ring) {
			next = 0
		}
		added++
		if added >= len(ring) && sum > highest {
			highest = sum
		}
	}
	m.added = added
	m.next = next
	m.last = last
	m.sum = sum
	return highest / float64(len(ring))
}
