package metrics

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const peakStep = 10 * time.Second

// peak is the greatest value of the last 60 to 70 s, so that a burst between
// two scrapes is not missed.
type peak [7]struct {
	// step counts from 1, so that zero is no value.
	step  int64
	value float64
}

func stepOf(t model.Time) int64 { return int64(max(t, 0))/int64(peakStep) + 1 }

func (p *peak) add(value float64, now model.Time) {
	step := stepOf(now)
	if slot := &p[step%int64(len(p))]; slot.step != step || value > slot.value {
		slot.step, slot.value = step, value
	}
}

func (p *peak) get(now model.Time) (value float64, ok bool) {
	for _, slot := range p {
		if slot.step != 0 && stepOf(now)-slot.step < int64(len(p)) {
			value, ok = max(value, slot.value), true
		}
	}
	return value, ok
}
