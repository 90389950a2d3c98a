package clocks

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	ms     = time.Millisecond
	uptime = 78325098270654 * time.Nanosecond
	unix   = 1605187313616122575 * time.Nanosecond
)

func TestTransit(t *testing.T) {
	type packet struct {
		from, to, held time.Duration
		back           bool
	}
	// The last packet of each case is the one that is asked about. 0 is "not comparable".
	for name, c := range map[string]struct {
		packets []packet
		want    time.Duration
	}{
		"in step":                   {[]packet{{from: uptime, to: uptime + 9*ms}}, 9 * ms},
		"50 years apart":            {[]packet{{from: uptime, to: unix}}, 0},
		"booted 400 ms apart":       {[]packet{{from: 1547 * ms, to: 1947 * ms}}, 0},
		"a satellite, by wall time": {[]packet{{from: unix, to: unix + 280*ms}}, 280 * ms},
		"a long queue":              {[]packet{{from: uptime, to: uptime + 900*ms, held: 899 * ms}}, 900 * ms},
		"a long wait on the way":    {[]packet{{from: uptime, to: uptime + ms}, {from: uptime, to: uptime + 900*ms}}, 900 * ms},
		"sooner than it left":       {[]packet{{from: uptime, to: uptime + ms, held: 5 * ms}}, 0},
		"backwards the other way":   {[]packet{{from: uptime, to: uptime - 20*ms, back: true}, {from: uptime, to: uptime + 22*ms}}, 0},
		"across 32 bits":            {[]packet{{from: 1<<32 - ms, to: ms}}, 2 * ms},
		"across 48 bits":            {[]packet{{from: 1<<48 - ms, to: ms}}, 2 * ms},
		"one clock is reset":        {[]packet{{from: unix, to: unix + ms}, {from: time.Second, to: unix}}, 0},
	} {
		var j Judge
		var got time.Duration
		for _, p := range c.packets {
			from, to := model.Hop{Clock: p.from}, model.Hop{Clock: p.to}
			if from.Node, to.Node = model.NodeID(1), model.NodeID(2); p.back {
				from.Node, to.Node = to.Node, from.Node
			}
			var ok bool
			if got, ok = j.Transit(&from, &to, p.held, 1e9); !ok {
				got = 0
			}
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestElapsed(t *testing.T) {
	for _, c := range []struct{ from, to, about, want time.Duration }{
		{unix, unix + 1, 0, 1},
		{unix, unix - ms, 0, -ms},
		{1<<32 - ms, ms, 0, 2 * ms},
		{ms, 1<<32 - ms, 0, -2 * ms},
		{ms, (ms + 10*time.Second) % (1 << 32), 10100 * ms, 10 * time.Second},
		{ms, 3001 * ms, 3 * time.Second, 3 * time.Second},
		{1<<48 - ms, ms, 2 * ms, 2 * ms},
	} {
		if got, ok := Elapsed(c.from, c.to, c.about); !ok || got != c.want {
			t.Errorf("%+v: %s, %v", c, got, ok)
		}
	}
	for _, before := range []time.Duration{unix, uptime} {
		if got, ok := Elapsed(before, time.Minute, time.Minute); ok {
			t.Errorf("a reboot gave %s", got)
		}
	}
}
