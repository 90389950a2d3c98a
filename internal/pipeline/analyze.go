package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
)

// checkEvery is how many records pass between looks at the context.
const checkEvery = 1 << 12

// Analyze diagnoses captures, merged by time, exports of line protocol, or one folder of IntSight logs.
func Analyze(ctx context.Context, inputs []string, o Options) (*Result, error) {
	if i := slices.IndexFunc(inputs, intsight.IsLogs); i >= 0 {
		if len(inputs) > 1 {
			return nil, fmt.Errorf("%s: a folder of logs has its own clock, and cannot be merged with other inputs", inputs[i])
		}
		return analyzeLogs(ctx, inputs[i], o)
	}
	reader, err := source.Open(inputs, o.Stdin, o.Warn)
	if err != nil {
		return nil, err
	}
	if texts, err := reader.LineProtocol(); err != nil {
		return nil, errors.Join(err, reader.Close())
	} else if len(texts) > 0 {
		defer reader.Close()
		return analyzeLines(ctx, texts, o)
	}
	e := NewEngine(o)
	if runtime.GOMAXPROCS(0) > 1 {
		e.useTwoCores()
		reader.ReadAhead()
	}
	if err := errors.Join(drain(ctx, reader.Next, e.Frame), reader.Close()); err != nil {
		e.front.relay.join()
		return nil, err
	}
	return e.Close(), nil
}

func analyzeLogs(ctx context.Context, dir string, o Options) (*Result, error) {
	logs, err := intsight.OpenLogs(dir, o.Warn)
	if err != nil {
		return nil, err
	}
	o.Config = overlay(o.Config, logs.Config())
	e := NewEngine(o)
	if err := drain(ctx, logs.Next, e.FlowRow); err != nil {
		return nil, err
	}
	r := e.Close()
	read, rejected := logs.Reports()
	r.Input = model.Input{Packets: read, Records: read - rejected, Rejected: rejected, Formats: map[string]uint64{"intsight-log": read - rejected}}
	return r, nil
}

// overlay puts the user's config before the one that came with the logs.
func overlay(user, logs *config.Config) *config.Config {
	if user == nil {
		return logs
	}
	both := *user
	both.Nodes = slices.Concat(user.Nodes, logs.Nodes)
	both.Hosts = slices.Concat(user.Hosts, logs.Hosts)
	both.Objectives = slices.Concat(user.Objectives, logs.Objectives)
	return &both
}

func drain[T any](ctx context.Context, next func() (*T, error), take func(*T)) error {
	for n := 1; ; n++ {
		item, err := next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		take(item)
		if n%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
}
