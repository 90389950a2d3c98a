// Package api serves the questions of package query over HTTP, with an event
// stream, metrics, and the checks on who may ask.
package api

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	// DefaultAddr is where a collector serves, and the commands ask, by default.
	DefaultAddr = "127.0.0.1:8470"
	// Prefix begins every route of the API.
	Prefix = "/api/v1/"

	// maxQuestions is how many are answered at once. Others wait their turn,
	// which counts towards questionTime.
	maxQuestions = 4
	questionTime = time.Minute
)

// OpenAPI describes the API.
//
//go:embed openapi.json
var OpenAPI []byte

// Options configure a [Server]. The zero value serves the API with no token.
type Options struct {
	// Token, if set, is needed for all but Page, /healthz, /readyz, the
	// session and the OpenAPI description.
	Token string
	// Hosts are the names, besides localhost and IP addresses, that a request
	// may give as its Host. With a token and no Hosts, any name will do.
	Hosts []string
	// Page gets every GET that no other route takes. It is served without the
	// token, so that it can offer the sign-in.
	Page http.Handler
	// Routes are further handlers by [http.ServeMux] pattern. They need the token.
	Routes map[string]http.Handler
	// Probes, if set, follows guided probes.
	Probes Probes
	// Registry is served at /metrics, with this package's metrics added.
	Registry *prometheus.Registry
	// Collectors add to /metrics, with or without a Registry.
	Collectors []prometheus.Collector
	Log        *slog.Logger
}

// Server is the [http.Handler] of a collector.
type Server struct {
	service *query.Service
	log     *slog.Logger
	guard   *guard
	handler http.Handler
	turns   chan struct{}
	hub     *hub
}

// New returns a server. The caller owns the listener and TLS.
func New(service *query.Service, o Options) *Server {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	s := &Server{service: service, log: o.Log, guard: newGuard(o.Token, o.Hosts), turns: make(chan struct{}, maxQuestions), hub: newHub()}
	mux := http.NewServeMux()
	for _, q := range query.Questions {
		mux.Handle("GET "+Prefix+q.Path, s.guard.protect(s.answer(q.Path)))
	}
	mux.Handle("GET "+Prefix+"stream", s.guard.protect(http.HandlerFunc(s.stream)))
	mux.Handle("GET /metrics", s.guard.protect(metricsHandler(service, o.Registry, o.Collectors)))
	s.routeProbes(mux, o.Probes)
	for pattern, handler := range o.Routes {
		mux.Handle(pattern, s.guard.protect(handler))
	}
	mux.HandleFunc("GET "+Prefix+"session", s.guard.session)
	mux.HandleFunc("POST "+Prefix+"session", s.guard.signIn)
	mux.HandleFunc("DELETE "+Prefix+"session", s.guard.signOut)
	mux.HandleFunc("GET "+Prefix+"openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(OpenAPI) // the client has gone
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("/", fallback(o.Page))

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeProblem(w, http.StatusForbidden, "a page from another origin may not send this request")
	}))
	s.handler = origins.Handler(mux)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	if !s.guard.allowsHost(r.Host) {
		writeProblem(w, http.StatusForbidden, fmt.Sprintf("this server does not answer to the name %q: use its address, or add the name to its hosts", r.Host))
		return
	}
	s.handler.ServeHTTP(w, r)
}

func fallback(page http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			writeProblem(w, http.StatusMethodNotAllowed, r.Method+" is not allowed here")
		case page == nil || strings.HasPrefix(r.URL.Path, "/api/"):
			writeProblem(w, http.StatusNotFound, "there is no such route; "+Prefix+"openapi.json lists them")
		default:
			page.ServeHTTP(w, r)
		}
	})
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if why := s.service.State().NotReady; why != "" {
		writeText(w, http.StatusServiceUnavailable, why)
		return
	}
	writeText(w, http.StatusOK, "ok")
}

func (s *Server) answer(path string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		params, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			writeProblem(w, http.StatusBadRequest, "the query string is malformed: "+err.Error())
			return
		}
		if id := r.PathValue("id"); id != "" {
			params.Add("id", id)
		}
		result, err := s.ask(r.Context(), path, params)
		mistake, mistaken := errors.AsType[*query.ParamError](err)
		switch {
		case err == nil:
			writeJSON(w, http.StatusOK, result)
		case mistaken:
			writeJSON(w, http.StatusBadRequest, problemOf(mistake))
		case errors.Is(err, store.ErrNotFound):
			writeProblem(w, http.StatusNotFound, err.Error())
		case errors.Is(err, store.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded):
			writeProblem(w, http.StatusServiceUnavailable, "history cannot be read whole, so there is no answer: "+err.Error())
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
			writeProblem(w, http.StatusServiceUnavailable, "no answer within a minute: narrow the range or the filter, or ask again later")
		default:
			s.log.Error("a question failed", "route", path, "error", err)
			writeProblem(w, http.StatusInternalServerError, "history could not be read: "+err.Error())
		}
	})
}

func (s *Server) ask(ctx context.Context, path string, params url.Values) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTime)
	defer cancel()
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
		return s.service.Ask(ctx, path, params)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	data, err := json.Marshal(v)
	if err != nil {
		writeProblem(w, http.StatusInternalServerError, "the answer could not be written: "+err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // the client has gone
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(text + "\n")) // the client has gone
}
