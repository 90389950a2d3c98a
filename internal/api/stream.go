package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	maxStreams = 64
	// streamBacklog is how many incidents a client may fall behind by.
	streamBacklog = 256
	tickEvery     = time.Second
	writeTime     = 10 * time.Second
)

// Tick is the data of the stream's tick event, sent at once and then every second.
type Tick struct {
	Now model.Time `json:"now,omitzero"`
	// Each objective at present.
	SLOs []model.Standing `json:"slos"`
}

// hub hands events to the clients of the stream without ever waiting for one.
type hub struct {
	mu      sync.Mutex
	clients map[chan []byte]bool
	closed  bool
}

func newHub() *hub { return &hub{clients: map[chan []byte]bool{}} }

// join returns a new client's queue, or nil if there is no room.
func (h *hub) join() chan []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed || len(h.clients) >= maxStreams {
		return nil
	}
	queue := make(chan []byte, streamBacklog)
	h.clients[queue] = true
	return queue
}

func (h *hub) leave(queue chan []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.clients, queue)
}

// Publish tells the stream's clients that an incident opened, changed or
// closed. It never blocks: a client that has fallen behind is cut off, and
// told to reload.
func (s *Server) Publish(in model.Incident) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if len(s.hub.clients) == 0 {
		return
	}
	text := event("incident", in)
	for queue := range s.hub.clients {
		select {
		case queue <- text:
		default:
			delete(s.hub.clients, queue)
			close(queue)
		}
	}
}

// Close ends every stream, which [http.Server.Shutdown] would wait for.
func (s *Server) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for queue := range s.hub.clients {
		close(queue)
	}
	s.hub.clients, s.hub.closed = nil, true
}

func event(name string, v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		name, data = "reset", []byte("{}")
	}
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, data)
}

func (s *Server) tick() []byte {
	state := s.service.State()
	return event("tick", Tick{Now: state.Now, SLOs: append([]model.Standing{}, state.SLOs...)})
}

func (s *Server) stream(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "" {
		writeProblem(w, http.StatusBadRequest, "the stream takes no parameters")
		return
	}
	queue := s.hub.join()
	if queue == nil {
		writeProblem(w, http.StatusServiceUnavailable, fmt.Sprintf("the server is stopping, or already has its limit of %d streams", maxStreams))
		return
	}
	defer s.hub.leave(queue)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	control := http.NewResponseController(w)
	// A stream outlasts the server's timeouts. Not every writer has deadlines.
	_ = control.SetReadDeadline(time.Time{})
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for text, more := s.tick(), true; ; {
		_ = control.SetWriteDeadline(time.Now().Add(writeTime))
		if _, err := w.Write(text); err != nil || control.Flush() != nil || !more || r.Method == http.MethodHead {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-ticker.C:
			text = s.tick()
		case text, more = <-queue:
			if !more {
				text = event("reset", struct{}{})
			}
		}
	}
}
