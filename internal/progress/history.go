package progress

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Track wraps a usage history, so that the terminal's progress line l shows what percentage of the history has been read. A
// command reads the history several times, and each such reading is a pass.
func (l *Line) Track(history usage.History) usage.History {
	if l == nil {
		return history
	}
	return trackedHistory{history, l}
}

type trackedHistory struct {
	usage.History
	line *Line
}

// Pages implements usage.Pager. It hands each page, which is the samples of one stretch of time, to one of the pass's
// visitors.
func (h trackedHistory) Pages(pass usage.Pass) error {
	defer h.line.historyPercent.Store(-1)
	// The visitors move through the history side by side, so following the first is close enough.
	visit := pass.Visitors[0]
	pass.Visitors = slices.Clone(pass.Visitors)
	pass.Visitors[0] = func(page usage.Page) {
		if page.First > 0 {
			h.line.historyPercent.Store(int32(100 * page.First / h.Grid().Steps))
		}
		visit(page)
	}
	return pass.Over(h.History)
}
