package exporter

import (
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	maxSteps = 1 << 18
	// A node goes round its steps at stepsPerBeat, within these bounds, so that a
	// collector that has just started learns the paths in use. It slows down with
	// each manySteps, since in a large network the announcements add up.
	manySteps                = 128
	stepsPerBeat             = 4
	fastRefresh, slowRefresh = 5 * beat, 200 * beat
	// stepLife is over two step periods, in each of which a step in use is told.
	stepLife = 400 * beat
)

// stepPauses are the waits between a new step's first announcements.
var stepPauses = [...]int64{beat, beat, 2 * beat}

type announcement struct {
	timer
	step pathwise.Step
	used int64
	sent uint8
}

// Stepped announces a step if it is new, and otherwise keeps it alive.
func (e *Exporter) Stepped(now int64, step *pathwise.Step) {
	a := e.steps[*step]
	if a == nil {
		if len(e.steps) >= maxSteps {
			return
		}
		a = &announcement{step: *step}
		a.task = a
		e.steps[*step] = a
		e.timers.set(&a.timer, now)
	}
	a.used = now
}

func (a *announcement) fire(e *Exporter, now int64, _ register.Reader) {
	if now-a.used > stepLife {
		delete(e.steps, a.step)
		e.timers.cancel(&a.timer)
		return
	}
	e.out.Step(&a.step)
	steps := int64(len(e.steps))
	pause := min(max(steps/stepsPerBeat*(1+steps/manySteps)*beat, fastRefresh), slowRefresh)
	switch n := int(a.sent); {
	case n < len(stepPauses):
		pause = stepPauses[n]
	case n == len(stepPauses):
		// Steps that began together are refreshed apart.
		spread := pathwise.NextPath(a.step.Path, uint32(a.step.Source), a.step.In, a.step.Out)
		pause = (1 + int64(spread)%(pause/beat)) * beat
	}
	a.sent = min(a.sent+1, uint8(len(stepPauses)+1))
	e.timers.set(&a.timer, after(now, pause))
}

func (a *announcement) finish(e *Exporter, _ int64, _ register.Reader) {
	if int(a.sent) <= len(stepPauses) {
		e.out.Step(&a.step)
	}
}
