package text

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the word that a mistyped one was probably meant to be, or "".
func Nearest(typed string, words []string) (nearest string) {
	const longest = 100
	least := 2 + len(typed)/4
	for _, word := range words {
		a, b := strings.ToLower(typed[:min(len(typed), longest)]), strings.ToLower(word)
		distance := levenshtein.ComputeDistance(a, b)
		if len(a) > 2 && strings.HasPrefix(b, a) {
			distance = 1
		}
		if distance < least {
			nearest, least = word, distance
		}
	}
	return nearest
}
