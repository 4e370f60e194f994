package text

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the word that a mistyped one was probably meant to be, or "".
func Nearest(typed string, words []string) (nearest string) {
	const longest = 100 // bytes; the time to compare grows with the length
	// A word must be within one edit, plus one more for every four bytes that were typed.
	least := 2 + len(typed)/4
	for _, word := range words {
		a := strings.ToLower(typed[:min(len(typed), longest)])
		b := strings.ToLower(word)
		distance := levenshtein.ComputeDistance(a, b)
		if len(a) > 2 && strings.HasPrefix(b, a) {
			distance = 1 // An abbreviation counts as one edit.
		}
		if distance < least {
			nearest = word
			least = distance
		}
	}
	return nearest
}
