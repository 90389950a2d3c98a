package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const maxVerdict = 2000

// ProbeRun is what the collector has seen of some probes.
type ProbeRun struct {
	// In hexadecimal. The probes carry it in their stamp.
	ID string `json:"id"`
	// In the order of their arrival.
	Copies []model.ProbeCopy `json:"copies"`
	// True if there were more copies than are kept.
	Full bool `json:"full"`
}

// Probes is a collector's part in probing. It only watches and records: it
// sends no probe, and needs no key. An unknown run or incident is [store.ErrNotFound].
type Probes interface {
	OpenRun() (run uint64)
	// Copies leaves out the first skip of a run's copies.
	Copies(run uint64, skip int) (copies []model.ProbeCopy, full bool, err error)
	Record(ctx context.Context, r model.ProbeResult) error
}

type probeRoutes struct{ Probes }

func (s *Server) routeProbes(mux *http.ServeMux, probes Probes) {
	p := probeRoutes{probes}
	for pattern, handle := range map[string]http.HandlerFunc{
		"POST " + Prefix + "probes": p.open, "GET " + Prefix + "probes/{id}": p.copies, "POST " + Prefix + "probes/results": p.record,
	} {
		if probes == nil {
			handle = func(w http.ResponseWriter, _ *http.Request) {
				writeProblem(w, http.StatusNotFound, "only a live collector that works alone can follow probes")
			}
		}
		mux.Handle(pattern, s.guard.protect(handle))
	}
}

func (p probeRoutes) open(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, ProbeRun{ID: strconv.FormatUint(p.OpenRun(), 16), Copies: []model.ProbeCopy{}})
}

func (p probeRoutes) copies(w http.ResponseWriter, r *http.Request) {
	run, errRun := strconv.ParseUint(r.PathValue("id"), 16, 64)
	skip, errSkip := strconv.ParseUint("0"+r.URL.Query().Get("skip"), 10, 31)
	if errRun != nil || errSkip != nil {
		writeProblem(w, http.StatusBadRequest, "a run's id is hexadecimal, and skip is a count")
		return
	}
	copies, full, err := p.Copies(run, int(skip))
	writeOutcome(w, ProbeRun{ID: r.PathValue("id"), Copies: append([]model.ProbeCopy{}, copies...), Full: full}, err)
}

func (p probeRoutes) record(w http.ResponseWriter, r *http.Request) {
	var result model.ProbeResult
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8*maxVerdict)).Decode(&result)
	if err == nil {
		_, err = result.At.Place()
	}
	if err != nil || result.Verdict == "" || len(result.Verdict) > maxVerdict {
		writeProblem(w, http.StatusBadRequest, "the body must be a ProbeResult in JSON, with a verdict of up to "+strconv.Itoa(maxVerdict)+" bytes")
		return
	}
	result.Verdict = model.Printable(result.Verdict)
	writeOutcome(w, result, p.Record(r.Context(), result))
}

func writeOutcome(w http.ResponseWriter, v any, err error) {
	switch {
	case err == nil:
		writeJSON(w, http.StatusOK, v)
	case errors.Is(err, store.ErrNotFound):
		writeProblem(w, http.StatusNotFound, err.Error())
	default:
		writeProblem(w, http.StatusInternalServerError, err.Error())
	}
}

// OpenRun has the collector keep the copies of some probes, and returns the id for their stamps.
func (c *Client) OpenRun(ctx context.Context) (uint64, error) {
	var run ProbeRun
	if err := c.do(ctx, http.MethodPost, "probes", nil, &run); err != nil {
		return 0, err
	}
	return strconv.ParseUint(run.ID, 16, 64)
}

// Copies returns a run's copies, less the first skip.
func (c *Client) Copies(ctx context.Context, id uint64, skip int) (run ProbeRun, err error) {
	err = c.Ask(ctx, "probes/{id}", url.Values{"id": {strconv.FormatUint(id, 16)}, "skip": {strconv.Itoa(skip)}}, &run)
	return run, err
}

// Record keeps a result as an event, and adds it to its incident's evidence.
func (c *Client) Record(ctx context.Context, r model.ProbeResult) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, "probes/results", body, &r)
}
