package usagecsv

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/araddon/dateparse"
)

// Times must lie between 2001 and 2100. Within that range the size of a number tells its unit.
const (
	earliestSecond = 1e9
	latestSecond   = 4.1e9

	// A spreadsheet counts days, and has this one for the start of Unix time.
	spreadsheetEpoch = 25569
	daySeconds       = 24 * 60 * 60
)

// dateOrder says which of a date's first two numbers is the day.
type dateOrder int

const (
	monthFirst dateOrder = iota
	dayFirst
	orders
)

// stamp is a time in Unix milliseconds, as it reads in each order. It is zero for an order in which it is no date.
type stamp [orders]int64

func (s stamp) ambiguous() bool {
	return s[monthFirst] != s[dayFirst] && s[monthFirst] != 0 && s[dayFirst] != 0
}

// yearLast matches a date of three numbers that ends in the year, and whatever follows it.
var yearLast = regexp.MustCompile(`^(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d{2})(?:$|[ ,T]+(.*))`)

// parseTime takes a time with no zone as UTC.
func parseTime(text string) (stamp, error) {
	match := yearLast.FindStringSubmatch(text)
	if match == nil {
		millis, err := parseInstant(text)
		return stamp{millis, millis}, err
	}
	first, mark, second, year, clock := match[1], match[2], match[3], match[4], match[5]
	if len(year) == 2 {
		year = "20" + year
	}
	inOrder := func(month, day string) int64 {
		millis, _ := parseInstant(strings.TrimSpace(fmt.Sprintf("%s-%02s-%02s %s", year, month, day, clock))) // It is zero after an error.
		return millis
	}
	s := stamp{dayFirst: inOrder(second, first)}
	if mark != "." { // Wherever dates have dots, the day comes first.
		s[monthFirst] = inOrder(first, second)
	}
	if s == (stamp{}) {
		return s, notATime(text)
	}
	return s, nil
}

func notATime(text string) error {
	return fmt.Errorf("%s is neither a date and time, such as 2026-01-05T09:30:00Z, nor a Unix time", quote(text))
}

// parseInstant reads a number, or a date whose order is not in doubt, as Unix milliseconds.
func parseInstant(text string) (int64, error) {
	const longest = 100
	if text == "" {
		return 0, errors.New("is empty")
	}
	t, err := time.Parse(time.RFC3339, text)
	seconds := float64(t.UnixMilli()) / 1000
	if err != nil {
		number, isNumber := parseNumber(text, false)
		switch {
		case isNumber && strings.ContainsAny(text, "eE") && len(text) < len("1.767571e+09"):
			return 0, fmt.Errorf("%s has lost its digits; a spreadsheet does that to a column that is not formatted as text", quote(text))
		case isNumber:
			seconds = secondsOf(number)
		case len(text) > longest:
			return 0, notATime(text)
		default:
			// Newer systems put a narrow space before AM and PM.
			if t, err = dateparse.ParseIn(strings.Join(strings.Fields(strings.ToUpper(text)), " "), time.UTC); err != nil {
				return 0, notATime(text)
			}
			seconds = float64(t.UnixMilli()) / 1000
		}
	}
	if seconds < earliestSecond || seconds > latestSecond {
		return 0, fmt.Errorf("%s is not between the years 2001 and 2100", quote(text))
	}
	return int64(math.Round(seconds * 1000)), nil
}

// secondsOf takes a spreadsheet's count of days, or a Unix time in seconds down to nanoseconds.
func secondsOf(number float64) float64 {
	if number < spreadsheetEpoch+latestSecond/daySeconds {
		return math.Round((number - spreadsheetEpoch) * daySeconds)
	}
	for range 3 {
		if number > latestSecond {
			number /= 1000
		}
	}
	return number
}
