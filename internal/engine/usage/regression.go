package usage

// regression holds the sums that fit a straight line to points.
type regression struct{ n, x, xx, y, xy, yy float64 }

func (r *regression) add(x, y float64) {
	r.n, r.x, r.xx, r.y, r.xy, r.yy = r.n+1, r.x+x, r.xx+x*x, r.y+y, r.xy+x*y, r.yy+y*y
}

// addPairs adds the steps at which both columns have a sample. The sums are copied so that they stay in registers.
func (r *regression) addPairs(xs, ys []float32) {
	n, sx, sxx, sy, sxy, syy := r.n, r.x, r.xx, r.y, r.xy, r.yy
	for i, sample := range ys[:len(xs)] {
		if !IsGap(xs[i] + sample) {
			x, y := float64(xs[i]), float64(sample)
			n, sx, sxx, sy, sxy, syy = n+1, sx+x, sxx+x*x, sy+y, sxy+x*y, syy+y*y
		}
	}
	*r = regression{n, sx, sxx, sy, sxy, syy}
}

// moments are sums of products about the means. The line's slope is xy / xx.
type moments struct{ xx, xy, yy float64 }

func (r *regression) moments() moments {
	// What is left of a constant after subtracting such large sums is rounding.
	const noise = 1e-9
	n := max(1, r.n)
	m := moments{xx: r.xx - r.x*r.x/n, xy: r.xy - r.x*r.y/n, yy: r.yy - r.y*r.y/n}
	if m.xx <= noise*r.xx || m.yy <= noise*r.yy {
		return moments{}
	}
	return m
}

func (m *moments) add(other moments) { m.xx, m.xy, m.yy = m.xx+other.xx, m.xy+other.xy, m.yy+other.yy }

// rises reports whether the line goes up, with at least the given R².
func (m *moments) rises(leastFit float64) bool { return m.xy > 0 && m.xy*m.xy >= leastFit*m.xx*m.yy }
