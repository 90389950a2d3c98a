// Package query answers the questions that people ask of history. The API and
// the command line both go through [Service.Ask], so they cannot disagree.
//
// The result types are the API's JSON, and their comments its description.
package query

import (
	"context"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/store"
)

// The bounds on one answer. An answer that meets one says that it is truncated.
const (
	DefaultLimit  = 100
	MaxLimit      = 1000
	DefaultPoints = 240
	MaxPoints     = 2000
	// MaxGroups is how many flows, links or drops one question keeps apart.
	MaxGroups = 100_000
	// MaxOffset is how deep paging goes into journeys and events.
	MaxOffset = 100_000
)

// Service answers questions from a store and the collector's present state.
// It may be used from many goroutines.
type Service struct {
	store store.Reader
	state func() State
}

// New returns a service. It calls state once for each question.
func New(history store.Reader, state func() State) *Service {
	return &Service{store: history, state: state}
}

// State returns the collector's present state, with a Config that is not nil.
func (s *Service) State() State {
	state := s.state()
	if state.Config == nil {
		state.Config = &config.Config{}
	}
	return state
}

// History describes the store.
func (s *Service) History(ctx context.Context) (store.Info, error) { return s.store.Info(ctx) }

// ParamError is a mistake in a question.
type ParamError struct {
	Param string
	Err   error
}

func (e *ParamError) Error() string {
	if e.Param == filterParam.Name {
		return e.Err.Error() // it names itself, with a column
	}
	return e.Param + ": " + e.Err.Error()
}

func (e *ParamError) Unwrap() error { return e.Err }

// Ask answers the question with the given path, such as "flows" or
// "incidents/{id}". params holds the path's id too. The answer is a pointer to
// the question's result type. A mistake gives a [*ParamError], and an incident
// that is not there gives [store.ErrNotFound].
func (s *Service) Ask(ctx context.Context, path string, params url.Values) (any, error) {
	i := slices.IndexFunc(Questions, func(q Question) bool { return q.Path == path })
	if i < 0 {
		return nil, fmt.Errorf("no question %q: %w", path, store.ErrNotFound)
	}
	info, err := s.store.Info(ctx)
	if err != nil {
		return nil, err
	}
	a := &asking{ctx: ctx, store: s.store, state: s.State(), info: info, params: params}
	a.names = a.state.Config
	if first := a.state.First; first > info.Span.Start && first.Sub(info.Span.Start) < time.Second && first < info.Span.End {
		a.info.Span.Start = first
	}
	if err := a.parse(&Questions[i]); err != nil {
		return nil, err
	}
	a.noteGaps()
	result := Questions[i].answer(a)
	if a.err != nil {
		return nil, a.err
	}
	if scoped, ok := result.(interface{ setScope(Scope) }); ok {
		scoped.setScope(a.scope())
	}
	fillLists(reflect.ValueOf(result))
	return result, nil
}

// fillLists makes nil slices empty, so that JSON has [] and never null.
func fillLists(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		fillLists(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			fillLists(v.Field(i))
		}
	case reflect.Slice:
		if v.IsNil() && v.CanSet() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		if v.Type() != reflect.TypeFor[Series]() {
			for i := range v.Len() {
				fillLists(v.Index(i))
			}
		}
	}
}
