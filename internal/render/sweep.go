package render

import (
	"fmt"
	"io"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Sweep writes a sweep of overcommit ratios.
func Sweep(w io.Writer, s *v1alpha1.Sweep, o Options) error {
	return write(w, s, o, func(p *page) { p.sweep(s) })
}

func (p *page) sweep(s *v1alpha1.Sweep) {
	p.opening(s.Cluster, v1alpha1.Scope{}, s.Coverage)
	p.sweepResult(s)
	p.warnings(s.Warnings)
	p.heading("What a replay cannot see")
	p.bullets(s.Unseen...)
}

func (p *page) sweepResult(s *v1alpha1.Sweep) {
	p.scenario(s.Scenario)
	lowest, currency := s.Points[0], s.Prices.Currency
	if h := s.Highest; h != nil {
		p.heading("Overcommit held up to %gx CPU and %gx memory: %s, %s a month.", h.CPU, h.Memory, count(h.Totals.Nodes, "node"), money(h.Totals.MonthlyCost, currency))
		p.note("Any higher ratio that was tried failed, or freed no more nodes. At %gx and %gx it takes %s, %s a month.",
			lowest.CPU, lowest.Memory, count(lowest.Totals.Nodes, "node"), money(lowest.Totals.MonthlyCost, currency))
	} else {
		p.heading("No ratio held. %s at the lowest: %s.", verdictWord(lowest.Verdict), lowest.Reason)
	}
	if i := slices.IndexFunc(s.Points, func(point v1alpha1.SweepPoint) bool { return point.FirstVictim != nil }); i >= 0 {
		p.note("The first to fail is %gx CPU and %gx memory. First victim: %s", s.Points[i].CPU, s.Points[i].Memory, describeVictim(s.Points[i].FirstVictim))
	}

	header, rows := "MEMORY", [][]string{}
	for _, point := range s.Points {
		if point.Memory == lowest.Memory {
			header += fmt.Sprintf("|CPU %gx", point.CPU)
		}
		if point.CPU == lowest.CPU {
			rows = append(rows, []string{fmt.Sprintf("%gx", point.Memory)})
		}
		cell := fmt.Sprintf("%s %s", number(point.Totals.Nodes), money(point.Totals.MonthlyCost, currency))
		if point.Totals.NewIncidents > 0 {
			cell += " !" + number(point.Totals.NewIncidents)
		}
		rows[len(rows)-1] = append(rows[len(rows)-1], cell)
	}
	p.heading("Nodes, their cost a month, and after ! the new incidents")
	p.table(header, rows)
	p.note("A ratio is the allocatable that nodes advertise over what they have. Requests stay as they are.")
}
