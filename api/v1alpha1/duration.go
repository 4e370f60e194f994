package v1alpha1

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a length of time, written as Go writes one ("90m") or with days ("14d", "4d18h").
type Duration time.Duration

// String returns the duration in the largest unit that divides it.
func (d Duration) String() string {
	for _, u := range []struct {
		length time.Duration
		suffix string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d != 0 && time.Duration(d)%u.length == 0 {
			return strconv.FormatInt(int64(time.Duration(d)/u.length), 10) + u.suffix
		}
	}
	return time.Duration(d).String()
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(d.String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	var whole time.Duration
	rest := string(text)
	if count, after, inDays := strings.Cut(rest, "d"); inDays && !strings.ContainsAny(after, "+-") {
		if days, err := strconv.ParseFloat(count, 64); err == nil && math.Abs(days) < math.MaxInt64/float64(day) && (days >= 0 || after == "") {
			whole, rest = time.Duration(days*float64(day)), cmp.Or(after, "0")
		}
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || (whole > 0 && whole+parsed < whole) {
		return fmt.Errorf("%q is not a duration such as 14d, 36h or 90m", text)
	}
	*d = Duration(whole + parsed)
	return nil
}
