package usagecsv

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// parseValue returns a sample in the history's units, or a gap. Scale is that of a number that has no unit of its own.
func parseValue(text string, c column, scale float64) (float32, error) {
	if text == "" {
		return usage.Gap(), nil
	}
	value, ok := parseNumber(text, c == memoryBytes && scale == 1)
	value *= scale
	if !ok {
		switch strings.ToLower(text) {
		case "nan", "null", "none", "na", "n/a", "#n/a", "-", `\n`:
			return usage.Gap(), nil
		}
		if value, ok = parseWithUnit(text, c); !ok {
			return 0, fmt.Errorf("%s is not a number", quote(text))
		}
	}
	switch {
	case value < 0:
		return 0, fmt.Errorf("%s is negative", quote(text))
	case c == cpuCores && value > 1e4:
		return 0, fmt.Errorf("%s is too large for cores; give a rate in cores, not nanocores or a counter", quote(text))
	case c == throttledRatio && value > 1.001:
		return 0, fmt.Errorf("%s is above 1; give a share, not a percentage", quote(text))
	case value > 1<<50:
		return 0, fmt.Errorf("%s is too large to be real", quote(text))
	case c == cpuCores:
		return float32(value * cluster.Core), nil // a mean, so rounding to nearest hides no peak
	default:
		return usage.Sample(value), nil
	}
}

func parseWithUnit(text string, c column) (float64, bool) {
	if percent, isPercent := strings.CutSuffix(text, "%"); isPercent && c == throttledRatio {
		value, ok := parseNumber(strings.TrimSpace(percent), false)
		return value / 100, ok
	}
	match := withUnit.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	value, ok := parseNumber(match[1], false)
	scale := valueUnit(c, match[2])
	return value * scale, ok && scale > 0
}

// valueUnit returns the cores or bytes in a unit that follows a number, as Kubernetes or Grafana write it. It returns 0 for any other.
func valueUnit(c column, unit string) float64 {
	if c != cpuCores && c != memoryBytes {
		return 0
	}
	// Kubernetes tells m from M.
	if q, err := resource.ParseQuantity("1" + unit); err == nil {
		return q.AsApproximateFloat64()
	}
	return unitNamed(c, strings.ToLower(unit))
}

var (
	withUnit = regexp.MustCompile(`^(\d[\d.,]{0,30})[ \x{a0}]?([A-Za-z]{1,10})$`)
	// grouped matches a number with thousands separators, and perhaps decimals after another mark.
	grouped = regexp.MustCompile(`^(-?[1-9]\d{0,2}(?:(?:,\d{3})+|(?:\.\d{3})+|(?:[ '’\x{a0}\x{202f}]\d{3})+|(?:,\d{2})+,\d{3}))(?:[.,](\d+))?$`)
)

// parseNumber reads decimal points and commas, and thousands separators. A
// lone mark before three digits, as in 1,234, separates thousands if the
// number must be whole, and decimals otherwise.
func parseNumber(text string, whole bool) (float64, bool) {
	thousands := whole && len(text) > 4 && len(text) <= 7 && (text[len(text)-4] == '.' || text[len(text)-4] == ',')
	if !thousands {
		if value, ok := parseShort(text); ok {
			return value, true
		}
		if value, ok := parsePlain(strings.Replace(text, ",", ".", 1)); ok {
			return value, true
		}
	}
	match := grouped.FindStringSubmatch(text)
	if match == nil {
		return parsePlain(strings.Replace(text, ",", ".", 1))
	}
	digits := strings.Map(func(r rune) rune {
		if r == '-' || (r >= '0' && r <= '9') {
			return r
		}
		return -1
	}, match[1])
	return parsePlain(digits + "." + match[2])
}

// parseShort is a short cut for the usual number. It divides two exact values, and so rounds as ParseFloat does.
func parseShort(text string) (float64, bool) {
	const exactDigits = 15
	if text == "" || text == "." || len(text) > exactDigits {
		return 0, false
	}
	digits, decimals := int64(0), -1
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			digits = 10*digits + int64(c-'0')
		case c == '.' && decimals < 0:
			decimals = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	return float64(digits) / math.Pow10(max(0, decimals)), true
}

func parsePlain(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	// Go also reads underscores, and hexadecimal, whose x comes second or after a sign third.
	hexadecimal := len(text) > 2 && (text[1]|0x20 == 'x' || text[2]|0x20 == 'x')
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) && !hexadecimal && strings.IndexByte(text, '_') < 0
}

// quote shows enough of a field to find it by.
func quote(text string) string { return fmt.Sprintf("%.40q", text) }
