package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// The files that [Write] makes.
const (
	ReportsFile = "reports.pcap"
	ConfigFile  = "hopsight.yaml"
	TruthFile   = "truth.json"
)

// Write runs a scenario into a folder, and returns the truth.
// It calls progress with the time simulated so far. A run that fails
// or is cancelled leaves the folder's files as they were.
func Write(ctx context.Context, sc *scenario.Scenario, opts Options, dir string, progress func(time.Duration)) (*Truth, error) {
	config, err := sc.Config().YAML()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	input := filepath.Join(dir, ReportsFile)
	file, err := os.Create(input + ".part")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	s, err := capture(ctx, sc, opts, source.NewWriter(file), progress)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	truth := s.Truth()
	text, err := json.MarshalIndent(truth, "", "  ")
	if err != nil {
		return nil, err
	}
	return truth, errors.Join(
		os.Rename(file.Name(), input),
		os.WriteFile(filepath.Join(dir, ConfigFile), config, 0o666),
		os.WriteFile(filepath.Join(dir, TruthFile), append(text, '\n'), 0o666),
	)
}

func capture(ctx context.Context, sc *scenario.Scenario, opts Options, w *source.Writer, progress func(time.Duration)) (*Sim, error) {
	var failed error
	opts.Truth = true
	opts.OnFrame = func(f *model.Frame) {
		if failed == nil {
			failed = w.Write(f.Time, f.Data)
		}
	}
	s, err := New(sc, opts)
	if err != nil {
		return nil, err
	}
	for s.Now() < sc.Duration && failed == nil {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("stopped after %s of %s, and wrote nothing", s.Now(), sc.Duration)
		}
		s.RunUntil(min(s.Now()+tickEvery, sc.Duration))
		progress(s.Now())
	}
	s.Finish()
	if failed != nil {
		return nil, failed
	}
	return s, w.Flush()
}
