package usage

// regression holds what a least-squares fit of a straight line needs: the number of points, and the sums of x, x², y, xy and y².
type regression struct{ n, x, xx, y, xy, yy float64 }

func (r *regression) add(x, y float64) {
	r.n++
	r.x += x
	r.xx += x * x
	r.y += y
	r.xy += x * y
	r.yy += y * y
}

// addPairs adds a point for each position at which neither slice has NaN, which stands for a missing sample. The sums
// are copied so that they stay in registers.
func (r *regression) addPairs(xs, ys []float32) {
	n := r.n
	sx := r.x
	sxx := r.xx
	sy := r.y
	sxy := r.xy
	syy := r.yy
	for i, sample := range ys[:len(xs)] {
		if !IsGap(xs[i] + sample) {
			x := float64(xs[i])
			y := float64(sample)
			n++
			sx += x
			sxx += x * x
			sy += y
			sxy += x * y
			syy += y * y
		}
	}
	*r = regression{n, sx, sxx, sy, sxy, syy}
}

// moments are sums of products about the means. The line's slope is xy / xx.
type moments struct{ xx, xy, yy float64 }

// moments returns zero if x or y is constant.
func (r *regression) moments() moments {
	// For a constant, the difference of two large sums should be zero. Anything under this share of them is rounding error.
	const noise = 1e-9
	n := max(1, r.n)
	m := moments{xx: r.xx - r.x*r.x/n, xy: r.xy - r.x*r.y/n, yy: r.yy - r.y*r.y/n}
	if m.xx <= noise*r.xx || m.yy <= noise*r.yy {
		return moments{}
	}
	return m
}

func (m *moments) add(other moments) {
	m.xx += other.xx
	m.xy += other.xy
	m.yy += other.yy
}

// rises reports whether the line goes up, with at least the given R².
func (m *moments) rises(leastFit float64) bool { return m.xy > 0 && m.xy*m.xy >= leastFit*m.xx*m.yy }
