package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

const (
	// switchBudget is the packets a second that all of a lab's P4 switches may
	// have to forward between them, which leaves room on a busy machine.
	switchBudget = 500
	maxSlowness  = 10_000
	// maxStretch keeps queues short enough to time in 32 bits of ns, and runs short.
	maxStretch = 10
)

// Slowness is what a scenario's rates were divided by, and its delays multiplied by.
type Slowness struct{ Rates, Delays int }

// ParseSlowness reads what rates are to be divided by.
func ParseSlowness(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxSlowness {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, maxSlowness)
	}
	return n, nil
}

// Slow divides the scenario's rates and speeds, in place. With 0 it does so as
// far as the P4 switches need. Fewer packets say less in the same time, and a
// software switch jitters, so delays and brief bursts grow too.
func (o *Options) Slow(by int) Slowness {
	if needed := o.neededSlowness(); by == 0 {
		by = needed
	} else if by < needed && o.Warn != nil {
		o.Warn(fmt.Sprintf("unless rates are divided by %d, the P4 switches may fall behind, which shows as delay and loss that the scenario does not have", needed))
	}
	s, slow := o.Scenario, Slowness{by, min(by, maxStretch)}
	if by == 1 {
		return slow
	}
	rates := float64(slow.Rates)
	stretchBursts(s, slow.Delays)
	for _, p := range s.Ports {
		p.Speed /= rates
		p.Queue = max(p.Queue*slow.Delays/slow.Rates, min(p.Queue, 16))
	}
	for _, f := range s.Flows {
		f.Rate /= rates
		for i := range f.Bursts {
			f.Bursts[i].Rate /= rates
		}
	}
	for _, f := range s.Faults {
		f.Delay *= time.Duration(slow.Delays)
	}
	for i := range s.Objectives {
		objective := &s.Objectives[i]
		objective.Bandwidth /= rates
		for j := range objective.Latency {
			objective.Latency[j].Limit *= time.Duration(slow.Delays)
		}
	}
	return slow
}

// neededSlowness is the least of 1, 2, 5, 10, 20 and so on that is within the budget.
func (o *Options) neededSlowness() int {
	routes, passes := o.Scenario.Routes(), map[*scenario.Flow]int{}
	for _, f := range o.Scenario.Flows {
		for _, p := range routes.Path(f, 0) {
			if o.IsP4(p.Node) && !o.Idle {
				passes[f]++
			}
		}
	}
	peak := peakRate(o.Scenario, func(f *scenario.Flow) int { return passes[f] })
	for power := 1; power < maxSlowness; power *= 10 {
		for _, by := range []int{power, 2 * power, 5 * power} {
			if peak <= float64(by*switchBudget) {
				return by
			}
		}
	}
	return maxSlowness
}

// stretchBursts lengthens brief bursts, so that they build queues as much
// longer, and leaves as much more time after each for its queue to drain.
func stretchBursts(s *scenario.Scenario, by int) {
	var brief []scenario.Period
	for _, f := range s.Flows {
		for _, b := range f.Bursts {
			if b.End-b.Start < briefStretch {
				brief = append(brief, b.Period)
			}
		}
	}
	slices.SortFunc(brief, func(a, b scenario.Period) int { return cmp.Compare(a.Start, b.Start) })
	var merged []scenario.Period
	for _, p := range brief {
		if last := len(merged) - 1; last >= 0 && p.Start <= merged[last].End {
			merged[last].End = max(merged[last].End, p.End)
		} else {
			merged = append(merged, p)
		}
	}
	for _, t := range timesOf(s) {
		if *t == scenario.Forever {
			continue
		}
		var added time.Duration
		for _, p := range merged {
			added += time.Duration(by-1) * (min(max(*t, p.Start), p.End) - p.Start)
			if *t > p.End {
				added += time.Duration(by-1) * (p.End - p.Start)
			}
		}
		*t += added
	}
}
