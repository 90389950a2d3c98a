package accuracy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/sim"
)

// slack is how far an incident's span may miss its fault's: incidents come in
// rows, and a silent loss is found a little after it happens.
const slack = 500 * time.Millisecond

// Score counts how a diagnosis did. Scores add up.
type Score struct {
	Runs int
	// Faults broke an objective or lost a packet. Placed of them have an
	// incident with the right cause, port and time.
	Faults, Placed int
	// Contentions are among the Faults. Blamed of them are placed and have a
	// true culprit first, or none if there is no culprit that telemetry could see.
	Contentions, Blamed int
	// Traps are the loops and black holes among the Faults. Pinned of them are
	// placed, and AtNode more have the right cause, time and node, but no link.
	Traps, Pinned, AtNode int
	// Wrong incidents fit nothing that happened, or blame an innocent flow
	// first. Those that only leave the cause or the place open are not wrong.
	Wrong, WrongAndSure int
	// Duplicates are further incidents for a fault that has one.
	Duplicates int
	// Healthy runs had no planned fault, broke nothing and lost nothing.
	// Alarmed of them have an incident or a broken objective.
	Healthy, Alarmed int
	// Broken objectives truly broke, and CalledMet of them were said to be met.
	Broken, CalledMet int
	// Held objectives truly held, and CalledUnknown of them were said to be unknown.
	Held, CalledUnknown int
	// Failures say what went wrong, a line each.
	Failures []string
}

// Add adds o, but for its failures.
func (s *Score) Add(o *Score) {
	s.Runs += o.Runs
	s.Faults += o.Faults
	s.Placed += o.Placed
	s.Contentions += o.Contentions
	s.Blamed += o.Blamed
	s.Traps += o.Traps
	s.Pinned += o.Pinned
	s.AtNode += o.AtNode
	s.Wrong += o.Wrong
	s.WrongAndSure += o.WrongAndSure
	s.Duplicates += o.Duplicates
	s.Healthy += o.Healthy
	s.Alarmed += o.Alarmed
	s.Broken += o.Broken
	s.CalledMet += o.CalledMet
	s.Held += o.Held
	s.CalledUnknown += o.CalledUnknown
}

// Judge scores one run. Planned says whether the scenario meant any harm.
func Judge(truth *sim.Truth, planned bool, incidents []model.Incident, slos []model.Standing) Score {
	s := Score{Runs: 1}
	found := make([]*model.Incident, len(truth.Faults))
	for i := range incidents {
		s.place(&incidents[i], truth, found)
	}
	for i := range truth.Faults {
		if f := &truth.Faults[i]; f.Harmful() && f.Follows != model.Loop {
			s.demand(f, found[i], truth, found)
			s.trap(f, found[i], incidents)
		}
	}
	alarmed := len(incidents) > 0
	for i, slo := range truth.SLOs {
		said := model.Unknown
		if i < len(slos) {
			said = slos[i].State
		}
		if alarmed = alarmed || said == model.Broken; slo.State == model.Broken {
			if s.Broken++; said == model.Met {
				s.CalledMet++
				s.fail("green: %s broke in %s, and was called met", slo.Name, model.Plural(len(slo.Broken), "window"))
			}
		} else if slo.State == model.Met {
			if s.Held++; said == model.Unknown {
				s.CalledUnknown++
			}
		}
	}
	if !planned && s.Faults == 0 && s.Broken == 0 {
		if s.Healthy++; alarmed {
			s.Alarmed++
			s.fail("alarm: %s or a broken objective on a healthy run", model.Plural(len(incidents), "incident"))
		}
	}
	return s
}

// place gives an incident to the fault that it describes.
func (s *Score) place(in *model.Incident, truth *sim.Truth, found []*model.Incident) {
	best := -1
	rank := func(i int) (n int) {
		if found[i] == nil {
			n += 2
		}
		if truth.Faults[i].Harmful() {
			n++
		}
		return n
	}
	for i := range truth.Faults {
		if describes(in, &truth.Faults[i]) && (best < 0 || rank(i) > rank(best)) {
			best = i
		}
	}
	if best < 0 {
		if !vague(in, truth) {
			s.wrong(in, "no such fault", truth)
		}
		return
	}
	f := &truth.Faults[best]
	if found[best] != nil || f.Follows == model.Loop {
		s.Duplicates++
		s.fail("duplicate: %s", sayIncident(in, truth))
	} else {
		found[best] = in
	}
	if f.Cause == model.Contention && f.Follows != model.Loop && len(in.Culprits) > 0 && !guilty(in.Culprits[0].FlowLabel, f) {
		s.wrong(in, "blames "+in.Culprits[0].String(), truth)
	}
}

func (s *Score) wrong(in *model.Incident, why string, truth *sim.Truth) {
	if s.Wrong++; in.Confidence == model.High {
		s.WrongAndSure++
	}
	s.fail("wrong: %s: %s", sayIncident(in, truth), why)
}

// demand scores a fault that had to be found.
func (s *Score) demand(f *sim.TrueFault, in *model.Incident, truth *sim.Truth, found []*model.Incident) {
	s.Faults++
	if in == nil && f.Follows == model.PathChange {
		// To name the path change that brought the load is to name the deeper cause.
		for i := range truth.Faults {
			if o := &truth.Faults[i]; o.Cause == model.PathChange && found[i] != nil && o.Near(f.Span, slack) {
				s.Placed++
				return
			}
		}
	}
	if f.Cause == model.Contention {
		s.Contentions++
	}
	if in == nil {
		s.fail("missed: %s", sayFault(f, truth))
		return
	}
	s.Placed++
	switch {
	case f.Cause != model.Contention:
	case len(in.Culprits) > 0 && guilty(in.Culprits[0].FlowLabel, f),
		len(in.Culprits) == 0 && (len(f.Culprits) == 0 || f.Culprits[0].Unmonitored):
		s.Blamed++
	case len(in.Culprits) == 0:
		s.fail("no culprit: %s", sayFault(f, truth))
	}
}

// trap scores a loop or a black hole. Mirrors name no ports, so of a flow that
// never got through they may show only the last node.
func (s *Score) trap(f *sim.TrueFault, found *model.Incident, incidents []model.Incident) {
	if f.Cause != model.Loop && f.Cause != model.Blackhole {
		return
	}
	if s.Traps++; found != nil {
		s.Pinned++
	} else if slices.ContainsFunc(incidents, func(in model.Incident) bool {
		return in.Cause == f.Cause && in.Near(f.Span, slack) && meets(in.At.PlaceLabel, f)
	}) {
		s.AtNode++
		s.fail("node only: %s", f.At)
	}
}

func describes(in *model.Incident, f *sim.TrueFault) bool {
	at, err := in.At.Place()
	// A node owns its drops and its part in a loop. Any other fault needs its port.
	exact := err == nil && (!at.IsNode() || f.Cause == model.ReportedDrop || f.Cause == model.Loop)
	return exact && in.Cause == f.Cause && in.Near(f.Span, slack) && meets(in.At.PlaceLabel, f)
}

// vague reports whether an incident that places no fault still says nothing false.
func vague(in *model.Incident, truth *sim.Truth) bool {
	return in.Cause == model.UnknownCause || slices.ContainsFunc(truth.Faults, func(f sim.TrueFault) bool {
		there := func(l model.PlaceLabel) bool { return meets(l, &f) }
		nowhere := in.At.Node == "" && len(in.At.Candidates) == 0
		return in.Cause == f.Cause && in.Near(f.Span, slack) && (nowhere || there(in.At.PlaceLabel) || slices.ContainsFunc(in.At.Candidates, there))
	})
}

func meets(said model.PlaceLabel, f *sim.TrueFault) bool {
	at, err := said.Place()
	return err == nil && slices.ContainsFunc(append([]model.PlaceLabel{f.At}, f.AlsoAt...), func(l model.PlaceLabel) bool {
		place, err := l.Place()
		return err == nil && place.Meets(at)
	})
}

func guilty(l model.FlowLabel, f *sim.TrueFault) bool {
	return slices.ContainsFunc(f.Culprits, func(c sim.TrueCulprit) bool {
		return !c.Unmonitored && c.Src == l.Src && c.Dst == l.Dst && (l.DstPort == 0 || l.DstPort == c.DstPort)
	})
}

func (s *Score) fail(format string, args ...any) {
	s.Failures = append(s.Failures, fmt.Sprintf(format, args...))
}

func saySpan(s model.Span, truth *sim.Truth) string {
	return fmt.Sprintf("%.2f-%.2fs", s.Start.Sub(truth.Start).Seconds(), s.End.Sub(truth.Start).Seconds())
}

func sayIncident(in *model.Incident, truth *sim.Truth) string {
	return fmt.Sprintf("%s at %s, %s, %s confidence", in.Cause, in.At.PlaceLabel, saySpan(in.Span, truth), in.Confidence)
}

func sayFault(f *sim.TrueFault, truth *sim.Truth) string {
	text := fmt.Sprintf("%s at %s, %s, %d lost, peak %s, broke [%s]",
		f.Cause, f.At, saySpan(f.Span, truth), f.Lost, model.FormatDuration(f.Peak), strings.Join(f.Broke, " "))
	if f.Follows != "" {
		text += ", after a " + string(f.Follows)
	}
	if len(f.Culprits) > 0 {
		text += ", by " + f.Culprits[0].String()
		if f.Culprits[0].Unmonitored {
			text += " (unmonitored)"
		}
		if len(f.Culprits) > 1 {
			text += fmt.Sprintf(" and %d more", len(f.Culprits)-1)
		}
	}
	return text
}
