package testenv

import "testing"

func TestATrialKeepsItsFailureAndItsCleanupsToItself(t *testing.T) {
	run, reached := &trial{TB: t}, false
	run.do(func() {
		run.Cleanup(func() {})
		run.Fatal("meant to fail")
		reached = true
	})
	if !run.Failed() || reached || len(run.cleanups) != 1 || t.Failed() {
		t.Errorf("%+v, and it went on: %v", run, reached)
	}
}

func TestARealTimeTestsContextEndsBeforeItsCleanups(t *testing.T) {
	var ended error
	RealTime(t, func(t testing.TB) { t.Cleanup(func() { ended = t.Context().Err() }) })
	if ended == nil {
		t.Error("a cleanup that waits for the context would hang")
	}
}
