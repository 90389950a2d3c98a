package accuracy

import (
	"fmt"
	"strings"
)

// Row is one named score of a table.
type Row struct {
	Name string
	Score
}

// Table returns the scores as Markdown. The heading names the first column.
func Table(heading string, rows []Row) string {
	var out strings.Builder
	fmt.Fprintf(&out, "| %s | Runs | Cause and place right | True culprit first | Wrong, high confidence | Wrong, any | Duplicates "+
		"| Healthy runs alarmed | Broken, called met | Held, called unknown |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n", heading)
	for _, r := range rows {
		fmt.Fprintf(&out, "| %s | %d | %s | %s | %s | %d | %d | %s | %s | %s |\n", r.Name, r.Runs, ratio(r.Placed, r.Faults), ratio(r.Blamed, r.Contentions),
			ratio(r.WrongAndSure, r.Faults), r.Wrong, r.Duplicates, ratio(r.Alarmed, r.Healthy), ratio(r.CalledMet, r.Broken), ratio(r.CalledUnknown, r.Held))
	}
	return out.String()
}

// Trapped says in a line how the loops and black holes were placed.
func (s *Score) Trapped() string {
	return fmt.Sprintf("loops and black holes at the right link or node: %s; at the link: %s", ratio(s.Pinned+s.AtNode, s.Traps), ratio(s.Pinned, s.Traps))
}

func ratio(n, of int) string {
	switch {
	case of > 0:
		return fmt.Sprintf("%.1f%% (%d/%d)", 100*float64(n)/float64(of), n, of)
	case n > 0:
		return fmt.Sprint(n)
	}
	return "-"
}
