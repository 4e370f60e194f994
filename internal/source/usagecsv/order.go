package usagecsv

import (
	"fmt"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// mostWaiting is twice the rows that a spreadsheet can have.
const mostWaiting = 2 << 20

// orderFinder works out whether a file's dates put the day or the month first.
// It holds rows back until a date such as 25/01/2026 shows which.
type orderFinder struct {
	rows  *rows
	order dateOrder
	// evidence is the date that showed the order. Its text is empty until then.
	evidence sighting
	// doubt is the date of the first row that waits.
	doubt   sighting
	waiting []waitingRow
}

// sighting is a date as it is written somewhere.
type sighting struct {
	text string
	at   place
}

type waitingRow struct {
	series usage.Series
	values [values]float32
	stamp  stamp
	at     place
}

// add stores a row whose time is written as text, as soon as that can be read.
func (f *orderFinder) add(r waitingRow, text string) error {
	known := f.evidence.text != ""
	switch {
	case r.stamp[monthFirst] == r.stamp[dayFirst]:
	case known && r.stamp[f.order] == 0:
		return fmt.Errorf("timestamp: %s has its day and month in another order than %s at %s", quote(text), quote(f.evidence.text), f.evidence.at)
	case known:
	case r.stamp.ambiguous():
		if len(f.waiting) == 0 {
			f.doubt = sighting{text, r.at}
		}
		f.waiting = append(f.waiting, r)
		if len(f.waiting) > mostWaiting {
			return f.ambiguity()
		}
		return nil
	default:
		f.evidence = sighting{text, r.at}
		if r.stamp[monthFirst] == 0 {
			f.order = dayFirst
		}
		for _, earlier := range f.waiting {
			if err := f.store(earlier); err != nil {
				return err
			}
		}
		f.waiting = nil
	}
	return f.store(r)
}

func (f *orderFinder) store(r waitingRow) error {
	return f.rows.add(r.series, row{millis: r.stamp[f.order], values: r.values}, r.at)
}

// finish returns an error if rows still wait at the end of the file.
func (f *orderFinder) finish() error {
	if len(f.waiting) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", f.doubt.at, f.ambiguity())
}

func (f *orderFinder) ambiguity() error {
	return fmt.Errorf("timestamp: %s is ambiguous, and no other date shows whether the day or the month comes first; "+
		"save the dates with the year first, such as 2026-01-05 09:30", quote(f.doubt.text))
}
