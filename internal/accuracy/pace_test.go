package accuracy

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store/memory"
)

// capture is the path-wise reports of a built-in scenario.
type capture struct {
	config *config.Config
	frames []model.Frame
}

func record(t *testing.T, name string) capture {
	t.Helper()
	sc, err := scenario.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	c := capture{config: sc.Config()}
	s, err := sim.New(sc, sim.Options{Seed: 1, Telemetry: sim.Pathwise, OnFrame: func(f *model.Frame) {
		frame := *f
		frame.Data = slices.Clone(f.Data)
		c.frames = append(c.frames, frame)
	}})
	if err != nil {
		t.Fatal(err)
	}
	s.Run()
	return c
}

// play has each frame arrive at the time that pace gives for its own.
func (c capture) play(engine *pipeline.Engine, pace func(time.Duration) time.Duration) {
	start := c.frames[0].Time
	for _, f := range c.frames {
		f.Time = start.Add(pace(f.Time.Sub(start)))
		engine.Frame(&f)
	}
}

func TestReportsOutOfPaceRaiseNothing(t *testing.T) {
	healthy := record(t, "healthy")
	speed := func(n float64) func(time.Duration) time.Duration {
		return func(d time.Duration) time.Duration { return time.Duration(float64(d) / n) }
	}
	// What is sent in a stall arrives at its end, a thousand times as fast.
	stall := func(from, to time.Duration) func(time.Duration) time.Duration {
		return func(d time.Duration) time.Duration {
			if d < from || d >= to {
				return d
			}
			return to - (to-d)/1000
		}
	}
	for name, pace := range map[string]func(time.Duration) time.Duration{
		"0.2x": speed(0.2), "0.5x": speed(0.5), "1.2x": speed(1.2), "2x": speed(2), "4x": speed(4), "20x": speed(20), "1000x": speed(1000),
		"short stall": stall(3*time.Second, 3500*time.Millisecond), "stall": stall(3*time.Second, 4800*time.Millisecond),
		"long stall": stall(2*time.Second, 7*time.Second), "stall at the start": stall(0, 3*time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			engine := pipeline.NewEngine(pipeline.Options{Config: healthy.config})
			healthy.play(engine, pace)
			result := engine.Close()
			for _, in := range result.Incidents {
				t.Error(in.Verdict)
			}
			told := slices.ContainsFunc(result.Senders[0].Findings, func(f decode.Finding) bool { return strings.Contains(f.Problem, "another pace") })
			if name == "4x" && !told || name == "short stall" && told {
				t.Errorf("findings: %v", result.Senders[0].Findings)
			}
		})
	}
}

// With one seed the nodes start again with the same clocks, counters and boot numbers.
func TestCapturesInTurnAreEachDiagnosed(t *testing.T) {
	healthy, incast, blackhole := record(t, "healthy"), record(t, "incast"), record(t, "blackhole")
	for _, pause := range []time.Duration{0, 5 * time.Second} {
		var packets, lost, wantPackets, wantLost uint64
		count := func(packets, lost *uint64) pipeline.Options {
			return pipeline.Options{Config: healthy.config, OnBatch: func(b *model.Batch) {
				for i := range b.Flows {
					*packets, *lost = *packets+b.Flows[i].Packets, *lost+b.Flows[i].Lost
				}
			}}
		}
		engine := pipeline.NewEngine(count(&packets, &lost))
		var begin time.Duration
		var want []string
		for _, c := range []capture{healthy, incast, incast, blackhole, healthy} {
			c.play(engine, func(d time.Duration) time.Duration { return begin + d })
			begin += c.frames[len(c.frames)-1].Time.Sub(c.frames[0].Time) + pause

			alone := pipeline.NewEngine(count(&wantPackets, &wantLost))
			c.play(alone, func(d time.Duration) time.Duration { return d })
			want = append(want, causes(alone.Close())...)
		}
		if got := causes(engine.Close()); len(want) != 3 || !slices.Equal(got, want) {
			t.Errorf("%s apart: %q, but one by one %q", pause, got, want)
		}
		if packets != wantPackets || lost != wantLost {
			t.Errorf("%s apart: %d packets and %d lost, but one by one %d and %d", pause, packets, lost, wantPackets, wantLost)
		}
	}
}

func TestAnOutageThatHidesAFaultIsNotCalledMet(t *testing.T) {
	c := record(t, "slow-hop") // from 5 s to 7 s
	start := c.frames[0].Time
	c.frames = slices.DeleteFunc(c.frames, func(f model.Frame) bool {
		return f.Time.Sub(start) > 3500*time.Millisecond && f.Time.Sub(start) < 8*time.Second
	})
	history := memory.New(memory.DefaultBytes)
	engine := pipeline.NewEngine(pipeline.Options{Config: c.config, OnBatch: func(b *model.Batch) { _ = history.Append(b) }})
	c.play(engine, func(d time.Duration) time.Duration { return d })
	if got := engine.Close().SLOs[0]; got.State != model.Unknown {
		t.Errorf("%+v", got)
	}
	service := query.New(history, func() query.State { return query.State{} })
	answer, err := service.Ask(t.Context(), "flows", url.Values{"filter": {"dst port 443"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := answer.(*query.Flows).Assessment; got.Network != query.CannotTell {
		t.Errorf("%+v", got)
	}
}

func causes(r *pipeline.Result) (all []string) {
	for _, in := range r.Incidents {
		all = append(all, string(in.Cause)+" at "+in.At.String())
	}
	return all
}
