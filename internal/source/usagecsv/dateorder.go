package usagecsv

import (
	"fmt"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// maxWaiting bounds the rows that wait for the order of day and month. It is twice the rows that a spreadsheet can have.
const maxWaiting = 2 << 20

// dateOrderFinder works out whether a file's dates put the day or the month first. It holds back the rows with
// ambiguous dates until a date such as 25/01/2026 shows the order, and then stores them.
type dateOrderFinder struct {
	rows  *rowStore
	order dateOrder
	// evidence is the date that showed the order. Its text is empty while the order is unknown.
	evidence fieldAt
	// firstAmbiguous is the date of the first row in waiting.
	firstAmbiguous fieldAt
	waiting        []parsedRow
}

// fieldAt is the text of a field and its line, for an error message.
type fieldAt struct {
	text string
	at   place
}

// parsedRow is a row whose time may still depend on the order of day and month.
type parsedRow struct {
	series usage.Series
	values [valueCount]float32
	time   parsedTime
	at     place
}

// add stores a row, or holds it back if its date is ambiguous. text is the row's time as it was written. r.time has the Unix
// milliseconds for each order of day and month, or zero for an order in which the date is not valid.
func (f *dateOrderFinder) add(r parsedRow, text string) error {
	known := f.evidence.text != ""
	switch {
	case r.time[monthFirst] == r.time[dayFirst]:
	case known && r.time[f.order] == 0:
		return fmt.Errorf("timestamp: %s has its day and month in another order than %s at %s",
			quote(text), quote(f.evidence.text), f.evidence.at)
	case known:
	case r.time.ambiguous():
		if len(f.waiting) == 0 {
			f.firstAmbiguous = fieldAt{text, r.at}
		}
		f.waiting = append(f.waiting, r)
		if len(f.waiting) > maxWaiting {
			return f.ambiguity()
		}
		return nil
	default:
		f.evidence = fieldAt{text, r.at}
		if r.time[monthFirst] == 0 {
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

func (f *dateOrderFinder) store(r parsedRow) error {
	return f.rows.add(r.series, row{millis: r.time[f.order], values: r.values}, r.at)
}

// finish returns an error if rows still wait at the end of the file.
func (f *dateOrderFinder) finish() error {
	if len(f.waiting) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", f.firstAmbiguous.at, f.ambiguity())
}

func (f *dateOrderFinder) ambiguity() error {
	return fmt.Errorf("timestamp: %s is ambiguous, and no other date shows whether the day or the month comes first; "+
		"save the dates with the year first, such as 2026-01-05 09:30", quote(f.firstAmbiguous.text))
}
