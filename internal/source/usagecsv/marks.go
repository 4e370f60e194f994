package usagecsv

import (
	"fmt"
	"regexp"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// twoWays matches a number such as 1,250, whose mark may separate thousands or decimals.
var twoWays = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)

// marks works out what a point or a comma means in a column of a small unit, such as millicores or MiB.
// There both readings of 1,250 are likely, and the wrong one loses exactly the peaks.
type marks struct {
	// doubt is the first number that reads two ways. It has been taken as a decimal.
	doubt sighting
	// decimal holds the marks that some number shows to be decimal, and whole is whether some number has no mark.
	decimal map[byte]bool
	whole   bool
}

func isSmallUnit(c column, scale float64) bool {
	return (c == cpuCores && scale < 1) || (c == memoryBytes && scale > 1 && scale <= cluster.MiB)
}

// read notes a number, and returns it without a comma that can only separate thousands.
func (m *marks) read(text string, separator rune, at place) string {
	last := strings.LastIndexAny(text, ".,")
	switch {
	case last < 0:
		m.whole = m.whole || text != ""
	case !twoWays.MatchString(text):
		if m.decimal == nil {
			m.decimal = map[byte]bool{}
		}
		m.decimal[text[last]] = m.decimal[text[last]] || strings.Count(text, text[last:last+1]) == 1
	case text[last] == ',' && separator == ',' && !m.decimal[',']: // Where decimals have commas, spreadsheets separate fields with semicolons.
		return text[:last] + text[last+1:]
	case m.doubt.text == "":
		m.doubt = sighting{text, at}
	}
	return text
}

// check returns an error if a number was taken as a decimal, and nothing in the column bears that out.
func (m *marks) check(c column, separator rune) error {
	text := m.doubt.text
	if text == "" {
		return nil
	}
	mark := text[len(text)-4]
	if m.decimal[mark] || (mark == '.' && separator != ';' && !m.whole) {
		return nil
	}
	return fmt.Errorf("%s: %s: %s is ambiguous, since its mark may separate thousands or decimals; save the column with no thousands separators and two decimals",
		m.doubt.at, c, quote(text))
}
