package offline

import (
	"fmt"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
)

// Findings says what could not be made of path-wise reports in full. A little
// of it follows any start or lost report, and is no problem.
func Findings(l pipeline.Limits) (all []query.Finding) {
	s := l.Pathwise
	add := func(n uint64, harmless bool, noun, format, remedy string) {
		if n > 0 {
			all = append(all, query.Finding{Problem: fmt.Sprintf(format, model.Plural(n, noun)), Remedy: remedy, Harmless: harmless})
		}
	}
	rare := func(n uint64) bool { return n <= s.Rows/100 }
	const lostReports = "Check that every node's reports reach this collector."
	add(s.Overflow, false, "path-wise record", "%s found a table full.", "Have the nodes watch less traffic.")
	add(s.WrittenOff, rare(s.WrittenOff), "time", "A flow's loss could not be settled %s, and was left out.",
		"It follows a node's restart, lost reports or a full table at a sink. "+lostReports)
	add(s.Unresolved, rare(s.Unresolved), "path-wise row", "A hop is unknown on the path of %s.", lostReports)
	add(s.Collisions, true, "time", "Two steps of paths had the same hash %s. Such a hop is shown as unknown.", "Nothing to do.")
	add(s.Undetailed, true, "packet", "Lost reports left %s counted, but without a delay.", lostReports)
	return all
}
