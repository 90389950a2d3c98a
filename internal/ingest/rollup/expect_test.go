package rollup

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

func TestForecastsChangeNoRowRightOrWrong(t *testing.T) {
	var got [2]tap
	for side := range got {
		r, random := New(Options{}, got[side].take), rand.New(rand.NewPCG(5, 6))
		guessed := 0
		for now := time.Second; now < 2*time.Minute; now += 100 * time.Millisecond {
			run := make([]model.Sighting, 16)
			for i := range run {
				run[i].Journey = *journey(now, random.IntN(4*cachedFlows), 1, 2)
			}
			if side == 1 {
				r.Expect(run)
				guessed += len(r.forecast.flows)
			}
			// Some of the flows that were expected are forgotten here.
			r.Advance(model.Time(now))
			if random.IntN(4) == 0 {
				slices.Reverse(run)
			}
			for i := range run[:1+random.IntN(len(run))] {
				r.Journey(&run[i].Journey)
			}
		}
		if r.Flush(); side == 1 && guessed == 0 {
			t.Fatal("there were too few flows for a forecast")
		}
	}
	if !reflect.DeepEqual(got[0], got[1]) {
		t.Errorf("the %d rows differ from the %d with forecasts", len(got[0].rows), len(got[1].rows))
	}
}
