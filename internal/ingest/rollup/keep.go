package rollup

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Whole journeys are kept within budgets, so that a storm cannot fill history
// with them. A budget is a burst, refilled a little at each tick.
const (
	exampleBurst, examplesPerTick  = 500, 10
	abnormalBurst, abnormalPerTick = 2000, 100
	markedBurst, markedPerTick     = 10000, 1000
	protocolBurst, protocolPerTick = 2000, 100

	// Each flow's share, renewed at this interval, leaves room for the others.
	examplesPerFlow = 3
	abnormalPerFlow = 10
	protocolPerFlow = 100
	shareEvery      = 2 * time.Second
)

// keptCount is what one flow has used of its share.
type keptCount struct {
	until                        model.Time
	examples, abnormal, protocol uint8
}

type keeper struct {
	examples, abnormal, marked, protocol int
	// frames is the share of all the frames that are not IP.
	frames keptCount
}

func newKeeper() keeper {
	return keeper{examples: exampleBurst, abnormal: abnormalBurst, marked: markedBurst, protocol: protocolBurst}
}

func (k *keeper) refill() {
	k.examples = min(k.examples+examplesPerTick, exampleBurst)
	k.abnormal = min(k.abnormal+abnormalPerTick, abnormalBurst)
	k.marked = min(k.marked+markedPerTick, markedBurst)
	k.protocol = min(k.protocol+protocolPerTick, protocolBurst)
}

// choose returns why to keep the journey, or Ordinary to let it go.
func (k *keeper) choose(used *keptCount, j *model.Journey, suffered bool) model.Interest {
	if j.Time >= used.until {
		// After its first few, a flow gets one example at a time.
		*used = keptCount{until: j.Time.Add(shareEvery), examples: min(used.examples, examplesPerFlow-1)}
	}
	switch {
	case j.Interest == model.Protocol && k.protocol > 0 && used.protocol < protocolPerFlow:
		k.protocol--
		used.protocol++
		return j.Interest
	case j.Interest == model.Marked && k.marked > 0:
		k.marked--
		return j.Interest
	case suffered || j.Interest == model.Abnormal:
		if k.abnormal > 0 && used.abnormal < abnormalPerFlow {
			k.abnormal--
			used.abnormal++
			return model.Abnormal
		}
	case k.examples > 0 && used.examples < examplesPerFlow:
		k.examples--
		used.examples++
		return model.Example
	}
	return model.Ordinary
}
