package cluster

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
)

const (
	maxMembers = 1024
	// firstWord is how long a new collector's first batch may take without that being a gap.
	firstWord = 2 * time.Second
	// maxAhead is how far past our own clock a collector can take the analysis.
	maxAhead = time.Minute
)

// member is a collector, over all its runs.
type member struct {
	Began model.Time `json:"began"`
	// Until is how far it has written, and Stopped says that it will write no more.
	Until   model.Time `json:"until"`
	Stopped bool       `json:"stopped,omitempty"`
	// Key and View are its place behind the reshufflers, as of the analyzer's clock.
	Key  uint64   `json:"key,omitempty"`
	View []uint64 `json:"view,omitempty"`

	// absent says that it does not vouch for the latest tick, and relieved that others do.
	absent, relieved bool
	// least is its smallest delay since it was last on time. While that keeps
	// falling it is catching up, and is waited for until grace.
	least time.Duration
	grace model.Time
	// doubled is the last tick at which two collectors had its name.
	doubled model.Time
}

// roster knows which collectors there are, which to wait for, and when any was missing.
type roster struct {
	members map[string]*member
	gaps    []*gap
	wait    time.Duration
	retired []string
	// awaited is the collector that holds the clock back.
	awaited string
	log     *slog.Logger
}

func newRoster(log *slog.Logger) *roster { return &roster{members: map[string]*member{}, log: log} }

// forgive follows a time in which no collector could have been heard.
func (r *roster) forgive() {
	for _, m := range r.members {
		m.least = math.MaxInt64
	}
}

// hear takes each collector's newest receipt. judged is how far the analysis has got, or 0.
func (r *roster) hear(newest map[string]clickhouse.Receipt, judged, now model.Time) {
	for name, receipt := range newest {
		m := r.members[name]
		if m == nil && len(r.members) < maxMembers && !r.isRetired(name, receipt.Clock.End, judged, now) {
			if m = (&member{Began: receipt.Began, least: math.MaxInt64}); m.Began.Sub(now) > farBehind {
				m.Began = now // it has a share already, whatever its clock says
			}
			if r.members[name] = m; judged.Sub(m.Began) > firstWord && receipt.Clock.End > judged {
				r.addGap(name, missing, model.Span{Start: m.Began, End: judged})
			}
			r.log.Info("a collector has joined", "collector", name)
		}
		if m != nil {
			m.Until, m.Stopped = receipt.Clock.End, receipt.Last
		}
	}
	maps.DeleteFunc(r.members, func(name string, m *member) bool {
		return r.isRetired(name, m.Until, judged, now) || m.relieved && judged.Sub(m.Until) > 24*time.Hour
	})
	for _, m := range r.members {
		switch delay := now.Sub(m.Until); {
		case delay <= r.wait:
			m.least = r.wait
		case delay < m.least-time.Second:
			m.least, m.grace = delay, now.Add(r.wait)
		}
	}
}

// isRetired reports whether a collector is listed as gone, and has no more rows to be judged.
func (r *roster) isRetired(name string, until, judged, now model.Time) bool {
	return slices.Contains(r.retired, name) && (until < judged || until.Sub(now) > maxAhead)
}

func (r *roster) began() model.Time {
	first := model.Time(math.MaxInt64)
	for _, m := range r.members {
		first = min(first, m.Began)
	}
	return first
}

// target returns how far the clock may go: as far as the slowest collector that is waited for.
func (r *roster) target(clock, now model.Time) model.Time {
	var leader model.Time
	running := false
	for _, m := range r.members {
		if running = running || !m.Stopped && !m.relieved; m.Until.Sub(now) <= maxAhead {
			leader = max(leader, m.Until)
		}
	}
	if r.awaited = ""; !running {
		return max(leader, now.Add(-firstWord)) // nothing more is on its way
	}
	target := leader
	for name, m := range r.members {
		if !m.Stopped && m.Until >= clock && m.Until < target && (min(leader, now).Sub(m.Until) <= r.wait || now < m.grace) {
			target, r.awaited = m.Until, name
		}
	}
	return target
}

// call returns the writers whose rows at a tick are to be judged, and notes who
// is missing. While warming up it goes by the gaps that were noted the first time.
func (r *roster) call(tick model.Time, receipts []clickhouse.Receipt, warming bool) (writers map[uint64]bool) {
	writers = map[uint64]bool{}
	present := map[string]*clickhouse.Receipt{}
	for i := range receipts {
		c := &receipts[i]
		if c.Clock.Start > tick || c.Clock.End <= tick || warming && r.wasMissing(c.Name, tick) {
			continue
		}
		if m := r.members[c.Name]; m != nil {
			m.Began, m.Key, m.View = min(m.Began, c.Began), c.Member, c.View
			if other := present[c.Name]; other != nil && other.Writer != c.Writer {
				m.doubled = tick
			}
		}
		writers[c.Writer], present[c.Name] = true, c
	}
	if warming {
		return writers
	}
	for _, name := range slices.Sorted(maps.Keys(r.members)) {
		m, c := r.members[name], present[name]
		wasAbsent := m.absent
		m.absent = tick >= m.Began && (c == nil || c.Unsettled)
		if m.relieved = m.absent && hasStandIn(m, present); !m.absent || m.relieved || slices.Contains(r.retired, name) {
			continue
		}
		why := missing
		if c != nil {
			why = unsettled
		}
		if !wasAbsent {
			r.log.Warn("part of the telemetry is missing", "collector", name, "why", why)
		}
		// A row becomes final up to this long after its traffic.
		r.addGap(name, why, model.Span{Start: tick.Add(-slo.Lag), End: tick.Add(pipeline.Tick)})
	}
	return writers
}

// hasStandIn reports whether the reshufflers have given a collector's share to its peers.
func hasStandIn(m *member, present map[string]*clickhouse.Receipt) bool {
	for _, peer := range present {
		if m.Key != 0 && !peer.Unsettled && slices.Contains(m.View, peer.Member) && !slices.Contains(peer.View, m.Key) {
			return true
		}
	}
	return false
}
