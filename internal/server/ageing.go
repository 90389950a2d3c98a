package server

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// A clock that is further ahead than believedJump must stay so for
	// probation, of running time, before history is aged by it.
	believedJump = 10 * time.Minute
	probation    = 24 * time.Hour
	ageingName   = "ageing"
)

// ageing is the time by which history grows old. It does not follow the wall
// clock's leaps ahead, since removing history cannot be undone. A long stop
// looks the same, and only puts retention off for a day.
type ageing struct {
	mu   sync.Mutex
	read time.Time
	// The exported fields are stored.
	Believed model.Time    `json:"believed"`
	Doubted  time.Duration `json:"doubted_ns"`
}

// now returns 0, at which nothing is old, until resume has been called.
func (a *ageing) now() model.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.read.IsZero() {
		read := time.Now()
		a.step(model.TimeOf(read), read.Sub(a.read))
		a.read = read
	}
	return a.Believed
}

func (a *ageing) step(wall model.Time, elapsed time.Duration) {
	a.Believed, a.Doubted = a.Believed.Add(elapsed), a.Doubted+elapsed
	if wall.Sub(a.Believed) <= believedJump || a.Doubted >= probation {
		a.Believed, a.Doubted = wall, 0
	}
}

// resume goes on from what saved returned, or from the wall clock if that is nil or damaged.
func (a *ageing) resume(saved []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.read = time.Now(); json.Unmarshal(saved, a) != nil {
		a.Believed = model.TimeOf(a.read)
	}
}

func (a *ageing) saved() []byte {
	a.now()
	a.mu.Lock()
	defer a.mu.Unlock()
	text, _ := json.Marshal(a) // it has only numbers
	return text
}
