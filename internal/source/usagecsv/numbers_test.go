package usagecsv

import (
	"math"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// FuzzParseValue gives text straight to the parser of numbers, for each column that holds them.
// Whatever is accepted must be a gap, or a finite sample that is not negative.
func FuzzParseValue(f *testing.F) {
	for _, seed := range []string{
		"0.5", "0,5", "1.073.741.824", "1,073,741,824.5", "1 024", "12,34,567", "250m", "2 MiB", "5%", "2.097152e6",
		"n/a", "-1", "1e400", "0x1p4", "1_000", "+Inf", "1Ei", "9e99Gi",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range valueColumns() {
			v, err := parseValue(text, c, 1)
			if err == nil && !usage.IsGap(v) && (v < 0 || math.IsInf(float64(v), 0)) {
				t.Errorf("%q in %s is read as %v", text, c, v)
			}
		}
	})
}
