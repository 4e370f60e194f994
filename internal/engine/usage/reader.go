package usage

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file maps a usage history, in which pods come and go, onto the pods that exist today. The history is read in
// blocks of consecutive steps, or sampling intervals. A row is the samples of one container of one recorded pod in a
// block. It has a column for each metric, with NaN for a gap. A pod series is such samples once they are assigned to
// one of today's pods, and a profile stands for one container of a workload.

// Reader assigns the rows of one block to today's pods, and returns them as pod series. It is for one goroutine.
type Reader struct {
	usage *Usage
	block *groupedBlock
	// fill says how a pod's gaps are filled. AsRecorded uses each recorded sample once, so that sums are what really
	// happened. FromSiblings copies samples from other pods of the workload.
	fill Fill
	// slots lists, for each profile, the pods of today that run its container.
	slots [][]ReplicaSlot
	// wanted marks, by pod index, the pods whose pod series are needed. If it is nil, all are.
	wanted []bool
	// emitUnassigned receives each pod series that no pod of today stands for. It is called only under AsRecorded.
	emitUnassigned func([]PodSeries)

	// podSeries and containerTotals are the results. Their memory is in columns and totals, and is reused after reset.
	podSeries       []PodSeries
	containerTotals []ContainerTotals
	columns         ColumnBuffer
	totals          [][cluster.Resources]stepTotals

	// ownRows holds the rows of today's pods for the current profile.
	ownRows []Row
	// ownRowOf gives, by pod index, one more than the position of the pod's row in ownRows. It is all zero between profiles.
	ownRowOf []int32
	// donors holds the samples from which the gaps in ownRows are filled.
	donors []donor
	// scratchRow and scratchSeries hold one row or pod series that is not kept, with its columns in scratchColumns.
	scratchRow     [1]Row
	scratchSeries  [1]PodSeries
	scratchColumns ColumnBuffer
}

// donor is the samples of one pod that may fill the gaps of another pod of the same workload.
// Its columns leave out the gaps at both ends of the block, so that a short-lived pod takes little memory.
type donor struct {
	// first is the step within the block at which the columns start.
	first int
	use   [cluster.Resources][]float32
}

func (u *Usage) newReader(fill Fill, slots [][]ReplicaSlot) *Reader {
	return &Reader{usage: u, fill: fill, slots: slots, ownRowOf: make([]int32, len(u.cluster.Pods))}
}

// reset discards the results so far.
func (r *Reader) reset() {
	r.podSeries = r.podSeries[:0]
	r.containerTotals = r.containerTotals[:0]
	r.columns.Reset()
}

// Read returns the pod series of some profiles. It also returns ContainerTotals for each profile that has samples from
// a pod which no longer runs on a known node, or for every profile if allCrowds is set. ContainerTotals add up all the
// pods that ran the container. Both are valid until the next call.
func (r *Reader) Read(profiles []*Profile, allCrowds bool) ([]PodSeries, []ContainerTotals) {
	r.reset()
	for len(r.totals) < len(profiles) {
		r.totals = append(r.totals, [cluster.Resources]stepTotals{})
	}
	for i, p := range profiles {
		if !allCrowds && !r.hasFormerPod(p.index) {
			r.appendPodSeries(p.index, nil)
			continue
		}
		cpu, memory := &r.totals[i][cluster.CPU], &r.totals[i][cluster.Memory]
		cpu.reset(r.block.Len)
		memory.reset(r.block.Len)
		r.appendPodSeries(p.index, &r.totals[i])
		r.containerTotals = append(r.containerTotals, ContainerTotals{Profile: p, Pods: cpu.pods, CPU: cpu.sum, Memory: memory.peak})
	}
	return r.podSeries, r.containerTotals
}

// originAt returns the pod, node and profile that the row at a position in the block belongs to.
func (r *Reader) originAt(position int32) *origin {
	return &r.usage.origins[r.block.page.Series[position]]
}

// hasFormerPod reports whether any of a profile's rows is from a pod that no longer runs on a known node.
func (r *Reader) hasFormerPod(profile int) bool {
	return slices.ContainsFunc(r.block.positionsOf(profile), func(position int32) bool { return !r.originAt(position).current })
}

// appendPodSeries appends the pod series of a profile's pods to the results. If totals is not nil, it adds the
// profile's rows to them.
func (r *Reader) appendPodSeries(profile int, totals *[cluster.Resources]stepTotals) {
	r.ownRows = r.ownRows[:0]
	if r.rowsMatchSlots(profile) {
		r.appendOwnPodSeries(profile)
		addToTotals(totals, r.ownRows)
		return
	}
	r.sortRows(profile, totals)
	r.appendFilledPodSeries(profile)
}

func addToTotals(totals *[cluster.Resources]stepTotals, rows []Row) {
	if totals == nil {
		return
	}
	for res := range cluster.Resources {
		totals[res].addRows(rows, res)
	}
}

// rowsMatchSlots reports whether a profile has exactly one row for each of today's pods, in order and with no gaps.
// That is the usual case, and it needs no filling.
func (r *Reader) rowsMatchSlots(profile int) bool {
	positions := r.block.positionsOf(profile)
	slots := r.slots[profile]
	whole := r.block.page.NoGaps
	if len(positions) != len(slots) || whole == nil {
		return false
	}
	for i, position := range positions {
		if o := r.originAt(position); !whole[position] || !o.runs || o.podIndex != slots[i].PodIndex {
			return false
		}
	}
	return true
}

// appendOwnPodSeries appends each wanted pod's own row as its pod series. rowsMatchSlots must be true.
func (r *Reader) appendOwnPodSeries(profile int) {
	p := r.usage.profiles[profile]
	slots := r.slots[profile]
	for i, position := range r.block.positionsOf(profile) {
		if r.wanted != nil && !r.wanted[slots[i].PodIndex] {
			continue
		}
		row := r.unpackOwnRow(position)
		r.podSeries = append(r.podSeries, PodSeries{ReplicaSlot: slots[i], Profile: p, Use: row.Use, Throttled: row.Throttled, OOMKills: row.OOMKills})
	}
}

// unpackOwnRow appends a row to ownRows, and returns it.
func (r *Reader) unpackOwnRow(position int32) *Row {
	r.ownRows = append(r.ownRows, Row{})
	row := &r.ownRows[len(r.ownRows)-1]
	r.block.unpack(position, row, &r.columns)
	return row
}

// unpackScratchRow returns a row that is valid until scratchColumns is next reset.
func (r *Reader) unpackScratchRow(position int32) *Row {
	r.scratchColumns.Reset()
	r.block.unpack(position, &r.scratchRow[0], &r.scratchColumns)
	return &r.scratchRow[0]
}

// sortRows divides a profile's rows into ownRows, donors and unassigned pod series, and adds them to the totals.
func (r *Reader) sortRows(profile int, totals *[cluster.Resources]stepTotals) {
	r.donors = r.donors[:0]
	for _, position := range r.block.positionsOf(profile) {
		origin := r.originAt(position)
		if origin.runs {
			row := r.unpackOwnRow(position)
			r.ownRowOf[origin.podIndex] = int32(len(r.ownRows))
			addToTotals(totals, r.ownRows[len(r.ownRows)-1:])
			if r.fill == FromSiblings {
				r.donors = append(r.donors, donor{use: row.Use})
			}
			continue
		}
		if r.fill == FromSiblings && totals == nil && len(r.slots[profile]) == 0 {
			continue // Nothing would read the row.
		}
		row := r.unpackScratchRow(position)
		addToTotals(totals, r.scratchRow[:])
		if r.fill == AsRecorded && origin.node != nil {
			r.emit(PodSeries{ReplicaSlot: ReplicaSlot{Node: origin.node}, Profile: r.usage.profiles[profile], Use: row.Use})
			continue
		}
		// Under FromSiblings a donor with no samples is kept, because it takes its turn in the rotation of donors.
		if d := r.copyAsDonor(row); r.fill == FromSiblings || d.hasSample() {
			r.donors = append(r.donors, d)
		}
	}
}

// copyAsDonor copies the steps of a row from its first sample to its last.
func (r *Reader) copyAsDonor(row *Row) donor {
	isEmpty := func(step int) bool { return IsGap(row.Use[cluster.CPU][step]) && IsGap(row.Use[cluster.Memory][step]) }
	first := 0
	end := r.block.Len
	for first < end && isEmpty(first) {
		first++
	}
	for first < end && isEmpty(end-1) {
		end--
	}
	d := donor{first: first}
	for res, column := range row.Use {
		d.use[res] = r.columns.Column(end - first)
		copy(d.use[res], column[first:end])
	}
	return d
}

func (d *donor) hasSample() bool {
	isSample := func(v float32) bool { return !IsGap(v) }
	return slices.ContainsFunc(d.use[cluster.CPU], isSample) || slices.ContainsFunc(d.use[cluster.Memory], isSample)
}

// appendFilledPodSeries appends a pod series for each of today's pods: its own row, with the gaps filled from the donors.
func (r *Reader) appendFilledPodSeries(profile int) {
	nextDonor := 0
	for _, slot := range r.slots[profile] {
		series := PodSeries{ReplicaSlot: slot, Profile: r.usage.profiles[profile]}
		if own := r.ownRowOf[slot.PodIndex]; own > 0 {
			row := &r.ownRows[own-1]
			series.Use = row.Use
			series.Throttled = row.Throttled
			series.OOMKills = row.OOMKills
		} else if len(r.donors) == 0 {
			continue
		}
		// Both resources start from the same donor. The next pod starts after the last donor that gave memory.
		series.Use[cluster.CPU], _ = r.fillFromDonors(series.Use[cluster.CPU], cluster.CPU, nextDonor)
		series.Use[cluster.Memory], nextDonor = r.fillFromDonors(series.Use[cluster.Memory], cluster.Memory, nextDonor)
		r.podSeries = append(r.podSeries, series)
	}
	for i := range r.ownRows {
		r.ownRowOf[r.usage.origins[r.ownRows[i].Series].podIndex] = 0
	}
}

// fillFromDonors returns a pod's own column, which may be nil, with its gaps filled. It tries each donor in turn from
// firstDonor, and also returns the number of the donor after the last one that gave a sample.
// Under AsRecorded a sample is moved out of its donor, so that it is counted only once.
func (r *Reader) fillFromDonors(own []float32, res cluster.Resource, firstDonor int) (column []float32, nextDonor int) {
	if own != nil && (len(r.donors) == 0 || !hasGap(own)) {
		return own, firstDonor
	}
	column = r.columns.Padded(own, 0, r.block.Len)
	gaps := 0
	for _, v := range column {
		if IsGap(v) {
			gaps++
		}
	}
	nextDonor = firstDonor
	for n := firstDonor; n < firstDonor+len(r.donors) && gaps > 0; n++ {
		d := &r.donors[n%len(r.donors)]
		target := column[d.first:]
		for i, v := range d.use[res] {
			if !IsGap(target[i]) || IsGap(v) {
				continue
			}
			target[i] = v
			gaps--
			nextDonor = n + 1
			if r.fill == AsRecorded {
				d.use[res][i] = Gap()
			}
		}
	}
	return column, nextDonor
}

// emitUnusedDonors emits, as unassigned pod series, the samples that no pod took over in the last call of appendPodSeries.
func (r *Reader) emitUnusedDonors(p *Profile) {
	for i := range r.donors {
		d := &r.donors[i]
		if !d.hasSample() {
			continue
		}
		r.scratchColumns.Reset()
		series := PodSeries{Profile: p}
		for res, samples := range d.use {
			series.Use[res] = r.scratchColumns.Padded(samples, d.first, r.block.Len)
		}
		r.emit(series)
	}
	r.donors = r.donors[:0]
}

// emitUnmatchedRows emits, as unassigned pod series, the rows that match no profile and whose node is known.
func (r *Reader) emitUnmatchedRows() {
	for _, position := range r.block.positionsOf(len(r.usage.profiles)) {
		if node := r.originAt(position).node; node != nil {
			r.emit(PodSeries{ReplicaSlot: ReplicaSlot{Node: node}, Use: r.unpackScratchRow(position).Use})
		}
	}
}

func (r *Reader) emit(series PodSeries) {
	r.scratchSeries[0] = series
	r.emitUnassigned(r.scratchSeries[:])
}
