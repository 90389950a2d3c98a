package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// movedKey is a service on a path, whose former path is looked for only once.
type movedKey struct {
	service model.Flow
	path    uint64
}

// formerPath returns the path that the victim's service left for this one, if
// it was within the limit there.
func (d *Diagnoser) formerPath(v *slo.Victim, limit time.Duration) *model.Path {
	if v.Path.Partial || !v.Path.Resolved() {
		return nil
	}
	var here, elsewhere []*history.Series
	note := func(s *history.Series) {
		if s.Path.ID == v.Path.ID {
			here = append(here, s)
		} else if !s.Path.Partial && s.Path.Resolved() && v.Path.Fork(s.Path) >= 0 {
			elsewhere = append(elsewhere, s)
		}
	}
	first, service := v.Path.Steps[0].Node, v.Flow.Service()
	for s := range d.history.Users(model.Place{Node: first, Port: model.NoPort}) {
		// With no delays to compare paths by, only the connection's own move is evidence.
		if s.Flow == v.Flow || s.Flow.Service() == service && v.Delay.DelayMax > 0 {
			note(s)
		}
	}
	for s := range d.history.Flow(v.Flow) {
		if len(s.Path.Steps) > 0 && s.Path.Steps[0].Node != first {
			note(s)
		}
	}
	// It moved when it began to suffer, or else when it first took this path.
	arrived := v.Start
	for _, s := range here {
		arrived = min(arrived, s.Extent().Start)
	}
	for _, when := range []model.Time{v.Start, max(arrived, v.Start.Add(-lossGap))} {
		if before := d.leftAt(when, v.Path, here, elsewhere, limit); before != nil {
			return before
		}
	}
	return nil
}

// leftAt returns the path that carried traffic until a time, and then gave way to this one.
func (d *Diagnoser) leftAt(when model.Time, path *model.Path, here, elsewhere []*history.Series, limit time.Duration) *model.Path {
	earlier := model.Span{Start: when.Add(-lossGap), End: when}
	since := model.Span{Start: when.Add(finest), End: when.Add(5 * finest)}
	type use struct {
		path           *model.Path
		earlier, since float64
	}
	uses := []use{{path: path}}
	for _, s := range slices.Concat(here, elsewhere) {
		i := slices.IndexFunc(uses, func(u use) bool { return u.path.ID == s.Path.ID })
		if i < 0 {
			i, uses = len(uses), append(uses, use{path: s.Path})
		}
		uses[i].earlier += s.In(earlier).Packets
		uses[i].since += s.In(since).Packets
	}
	now := uses[0]
	now.since = max(now.since, 1) // a slow flow may have sent only the packet that was late
	left := slices.DeleteFunc(uses[1:], func(u use) bool {
		gaveWay := u.since*(now.earlier+1) < 0.25*now.since*u.earlier && u.since <= now.since/2
		return !gaveWay || d.usualDelay(u.path) > limit
	})
	if len(left) == 0 {
		return nil
	}
	// Of several equal-cost paths, it left the one that it follows furthest.
	return slices.MaxFunc(left, func(a, b use) int {
		return cmp.Or(cmp.Compare(path.Fork(a.path), path.Fork(b.path)), cmp.Compare(a.earlier, b.earlier))
	}).path
}

// usualDelay sums the normal delay of a path's hops.
func (d *Diagnoser) usualDelay(path *model.Path) time.Duration {
	var sum time.Duration
	for i := range path.Steps {
		sum += d.history.Port(path.Place(i)).Normal().Delay
	}
	return sum
}

// joinMoves counts a flow as moved if all that ails it is a detour that others
// were moved onto: a connection that began on the new path has no old one.
func (d *Diagnoser) joinMoves(findings []finding, victims []slo.Victim) {
	var moves []finding
	for _, e := range d.episodes {
		if e.kind == moved && e.near(victims[0].Span) {
			moves = append(moves, finding{kind: moved, place: e.place, before: e.before, after: e.path})
		}
	}
	for _, f := range findings {
		if f.kind == moved && !slices.ContainsFunc(moves, func(m finding) bool { return m.place == f.place }) {
			moves = append(moves, f)
		}
	}
	for i, f := range findings {
		if !f.chronic && !f.slowPath && f.kind != lateSomehow && f.kind != moved {
			continue
		}
		for _, m := range moves {
			if victims[i].Path.Index(m.place) >= 0 || f.chronic && m.after.Index(f.place) >= 0 && m.before.Index(f.place) < 0 {
				findings[i] = m
				break
			}
		}
	}
}
