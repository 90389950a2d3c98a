package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

// rest keeps one fault from running into the next, which would make one incident of two.
const rest = 2 * time.Second

// faultPanel takes requests for faults, one at a time.
type faultPanel struct {
	faults []Fault

	mu      sync.Mutex
	pending *Fault
	freeAt  time.Time
}

// Panel is the answer of both the demo's routes.
type Panel struct {
	Faults []Fault `json:"faults"`
	// Wait is how long until another fault is taken.
	Wait time.Duration `json:"wait_ns"`
}

func newFaultPanel(sc *scenario.Scenario) *faultPanel {
	return &faultPanel{faults: append([]Fault{}, faultsOf(sc)...)}
}

// routes relies on the API server to refuse a POST from another origin.
func (p *faultPanel) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"GET /demo/faults":         http.HandlerFunc(p.list),
		"POST /demo/faults/{name}": http.HandlerFunc(p.request),
	}
}

func (p *faultPanel) list(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	wait := max(time.Until(p.freeAt), 0)
	p.mu.Unlock()
	reply(w, http.StatusOK, Panel{Faults: p.faults, Wait: wait})
}

func (p *faultPanel) request(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	i := slices.IndexFunc(p.faults, func(f Fault) bool { return f.Name == name })
	switch {
	case i < 0:
		reply(w, http.StatusNotFound, map[string]string{"error": fmt.Sprintf("this network has no fault %q; GET /demo/faults lists them", name)})
	case !p.book(&p.faults[i]):
		reply(w, http.StatusConflict, map[string]string{"error": "another fault is under way: try again in a few seconds"})
	default:
		p.list(w, r)
	}
}

func (p *faultPanel) book(f *Fault) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending != nil || time.Now().Before(p.freeAt) {
		return false
	}
	p.pending, p.freeAt = f, time.Now().Add(f.lasts+rest)
	return true
}

// apply starts the fault that was asked for. It runs on the simulation's goroutine.
func (p *faultPanel) apply(s *sim.Sim) error {
	p.mu.Lock()
	f := p.pending
	p.pending = nil
	p.mu.Unlock()
	if f == nil {
		return nil
	}
	return f.inject(s)
}

func reply(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // the client has gone
}
