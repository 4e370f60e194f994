package cluster

import (
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// absurdQuantity matches a number of 64 or more digits, or one whose exponent has three or more.
var absurdQuantity = regexp.MustCompile(`^[+-]?([\d.]{64}|[\d.]*[eE][+-]?\d{3,}$)`)

// ErrAbsurdQuantity is returned for a number that is too long to be parsed in reasonable time.
var ErrAbsurdQuantity = errors.New("the quantity has too many digits")

// AbsurdQuantity reports whether text is a number such as 1e-999999999, which would take hours and gigabytes to round.
func AbsurdQuantity(text string) bool {
	return absurdQuantity.MatchString(strings.TrimSpace(text))
}

// ParseQuantity is resource.ParseQuantity for text that no API server has checked.
func ParseQuantity(text string) (resource.Quantity, error) {
	if AbsurdQuantity(text) {
		return resource.Quantity{}, ErrAbsurdQuantity
	}
	return resource.ParseQuantity(text)
}
