package strict

import (
	"math"
	"strings"
)

// Nearest returns the known word that is the fewest edits from word, and
// whether it is near enough to be what was meant.
func Nearest(word string, known []string) (nearest string, near bool) {
	const longest = 64
	word = strings.ToLower(word[:min(len(word), longest)])
	least := math.MaxInt
	for _, k := range known {
		d := edits(word, k)
		if min(len(word), len(k)) >= 3 && (strings.Contains(word, k) || strings.Contains(k, word)) {
			d = min(d, 2)
		}
		if d < least {
			nearest, least = k, d
		}
	}
	return nearest, least <= 2 && least < len(word)
}

// edits counts insertions, deletions, changes and swaps of neighbours.
func edits(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			change := 1
			if a[i-1] == b[j-1] {
				change = 0
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, d[i-1][j-1]+change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
