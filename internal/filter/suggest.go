package filter

import (
	"fmt"
	"strings"
)

// suggest returns a clause that names the word nearest to a typo, or "".
func suggest(typo string, words []string) string {
	best, least := "", 1+min(2, (len(typo)+1)/3)
	for _, word := range words {
		if d := distance(strings.ToLower(typo), strings.ToLower(word)); d < least && word != "" {
			best, least = word, d
		}
	}
	if best == "" || least == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	var older, old []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			if i == 0 || j == 0 {
				row[j] = i + j
				continue
			}
			row[j] = min(old[j], row[j-1], old[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], old[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, old = old, row
	}
	return old[len(b)]
}
