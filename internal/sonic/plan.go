package sonic

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/model"
)

// Mode is a kind of telemetry. All but Everflow are DTel's.
type Mode string

// The modes.
const (
	Everflow    Mode = "everflow"
	INTEndpoint Mode = "int-endpoint"
	INTTransit  Mode = "int-transit"
	Postcard    Mode = "postcard"
	Drops       Mode = "drop"
	Queues      Mode = "queue"
)

// Modes lists them all.
var Modes = []Mode{Everflow, INTEndpoint, INTTransit, Postcard, Drops, Queues}

// Options says what to plan. Start from [Defaults]. Each field is set by the
// flag of "sonic plan" that errors name.
type Options struct {
	Target
	Modes     []Mode
	Collector netip.AddrPort
	// Source is the switch's address, or zero for its loopback.
	Source netip.Addr
	Watch  []model.Match
	// IPv6 watches both IP versions where a match has no address.
	IPv6 bool
	// Ports are those of a new mirror table, or of queue reports. Nil is all.
	Ports []string
	// Replace allows changes to entries that someone else made.
	Replace bool

	// Rate limits Everflow's copies, in bit/s.
	Rate float64
	// Also names more traffic for Everflow: "handshakes", "bgp" and "pfc".
	Also []string
	// DebugDSCP is "value" or "value/mask". Packets so marked are mirrored.
	DebugDSCP string

	// SwitchID is the id in DTel reports, or 0 to keep the switch's.
	SwitchID uint32
	// SinkPorts is where INT ends. Nil is every port that faces no switch.
	SinkPorts     []string
	SamplePercent uint8
	Queue         uint8
	QueueLatency  time.Duration
}

// Defaults returns the options that need no choice.
func Defaults() Options {
	return Options{Modes: []Mode{Everflow}, Rate: 100e6, SamplePercent: 100, QueueLatency: 100 * time.Microsecond}
}

// Plan is a change to one switch, not yet applied.
type Plan struct {
	Target
	Apply, Undo []configdb.Operation
	// Result is the configuration once Apply is applied.
	Result *configdb.DB
	// Summary counts what the plan sets up, as in "2 rules".
	Summary []string
	// Remarks are sentences on what the plan assumed or left out.
	Remarks []string
	// Existing is what was wrong before, and still is.
	Existing []Finding
}

// owned matches the names that plans give, so that a later plan replaces an
// earlier one.
var owned = regexp.MustCompile(`^HOPSIGHT(V6)?(_\d+)?$`)

const ownName = "HOPSIGHT"

type planner struct {
	Options
	before, db *configdb.DB
	plan       Plan
	// relied lists existing entries without which the plan does nothing.
	relied []string
}

// NewPlan plans telemetry for a switch. It returns an error rather than a plan
// that [Check] would fault.
func NewPlan(db *configdb.DB, o Options) (*Plan, error) {
	o.Target = o.For(db)
	p := &planner{Options: o, before: db, db: db.Clone(), plan: Plan{Target: o.Target}}
	if err := p.validate(); err != nil {
		return nil, err
	}
	build := p.dtel
	if p.has(Everflow) {
		build = p.everflow
	}
	if err := build(); err != nil {
		return nil, err
	}
	if err := p.verify(); err != nil {
		return nil, err
	}
	p.plan.Result, p.plan.Apply, p.plan.Undo = p.db, configdb.Diff(db, p.db), configdb.Diff(p.db, db)
	return &p.plan, nil
}

func (p *planner) has(modes ...Mode) bool {
	return slices.ContainsFunc(modes, func(m Mode) bool { return slices.Contains(p.Modes, m) })
}

func (p *planner) say(format string, args ...any) {
	p.plan.Remarks = addNew(p.plan.Remarks, fmt.Sprintf(format, args...))
}

func (p *planner) count(n int, noun string) {
	if n > 0 {
		p.plan.Summary = append(p.plan.Summary, model.Plural(n, noun))
	}
}

func (p *planner) validate() error {
	for _, m := range p.Modes {
		if !slices.Contains(Modes, m) {
			return fmt.Errorf("--mode: %q is none of %v", m, Modes)
		}
	}
	collector := p.Collector.Addr()
	switch {
	case p.db.Partial:
		return fmt.Errorf("%s is a patch: give the switch's config_db.json", p.db.File)
	case len(p.Modes) == 0:
		return fmt.Errorf("--mode needs one or more of %v", Modes)
	case p.has(Everflow) && p.has(Modes[1:]...):
		return errors.New("--mode: plan everflow and DTel one after the other")
	case p.has(Postcard) && p.has(INTEndpoint, INTTransit):
		return errors.New("--mode: choose postcards or INT")
	case !p.has(Everflow, INTEndpoint, Postcard, Drops, Queues):
		return nil // a transit switch sends nothing
	case !collector.IsValid():
		return errors.New("give --collector, the address that hopsight listens on")
	case !collector.IsGlobalUnicast():
		return fmt.Errorf("--collector: a switch cannot route to %s", collector)
	}
	if !p.Source.IsValid() {
		p.Source = p.db.Loopback(collector.Is4())
	}
	if !p.Source.IsGlobalUnicast() || p.Source.Is4() != collector.Is4() {
		return errors.New("give --source: the switch needs an address of the collector's IP version to send from, and has no such loopback")
	}
	return nil
}

// verify refuses a plan that adds a finding, or that rests on a broken entry.
func (p *planner) verify() error {
	type identity struct{ key, code, message string }
	old := map[identity]bool{}
	for _, f := range Check(p.Target, p.before).Findings {
		old[identity{f.Key, f.Code, f.Message}] = true
	}
	after := Check(p.Target, p.db)
	for _, f := range after.Findings {
		switch {
		case !old[identity{f.Key, f.Code, f.Message}]:
			return fmt.Errorf("the plan would not work: %s: %s; %s", f.Key, f.Message, f.Fix)
		case slices.Contains(p.relied, f.Key) && (f.Severity == Error || f.Code == "unbound-table"):
			return fmt.Errorf("the plan needs %s, which must be mended first: %s; %s", f.Key, f.Message, f.Fix)
		}
		p.plan.Existing = append(p.plan.Existing, f)
	}
	for _, f := range after.Notes {
		if f.Code == "wrapped-twice" && owned.MatchString(f.Key[strings.LastIndex(f.Key, "|")+1:]) {
			p.say("A rule also matches other switches' copies on their way to the collector, and will wrap them again.")
		}
	}
	return nil
}

// addOwn adds a session or a policer, and returns its name. These cannot
// change in place, so different content takes a new name.
func (p *planner) addOwn(table string, e configdb.Entry) string {
	for i := 1; ; i++ {
		name := ownName
		if i > 1 {
			name += "_" + strconv.Itoa(i)
		}
		if old, taken := p.db.Tables[table][name]; !taken || reflect.DeepEqual(old, e) {
			p.db.Set(table, name, e)
			return name
		}
	}
}

// sweep removes what earlier plans left in a table, unless the given fields
// of another table still refer to it.
func (p *planner) sweep(table, users string, fields ...string) {
	used := map[string]bool{}
	for _, e := range p.db.Tables[users] {
		for _, name := range fields {
			used[e.Upper().Text(name)] = true
		}
	}
	for _, key := range p.db.Tables[table].Keys() {
		if owned.MatchString(key) && !used[key] {
			p.db.Delete(table, key)
		}
	}
}

// clearRules removes the rules that earlier plans put in the watchlists, or
// in the other tables.
func (p *planner) clearRules(watchlists bool) {
	removed := 0
	for _, key := range p.db.Tables[configdb.ACLRule].Keys() {
		if table, name, _ := strings.Cut(key, "|"); owned.MatchString(name) && isWatchlist(table) == watchlists {
			p.db.Delete(configdb.ACLRule, key)
			removed++
		}
	}
	if removed > 0 {
		p.say("The plan takes the place of an earlier one, which had %s.", model.Plural(removed, "rule"))
	}
}

// addRules puts rules below those that the table has, since only the highest
// matching rule acts, and others' rules must keep their traffic.
func (p *planner) addRules(table string, selectors []selector, actions ...string) {
	priority, others := 1000, 0
	for key, rule := range p.db.Tables[configdb.ACLRule] {
		if strings.HasPrefix(key, table+"|") {
			theirs, _ := strconv.Atoi(rule.Upper().Text("PRIORITY"))
			priority, others = max(1, min(priority, theirs-1)), others+1
		}
	}
	if others > 0 && len(selectors) > 0 {
		p.say("%s already has %s. Where one matches too it comes first, and hopsight does not see that traffic.", table, model.Plural(others, "rule"))
	}
	for i, s := range selectors {
		p.db.Set(configdb.ACLRule, fmt.Sprintf("%s|%s_%d", table, ownName, i+1), s.with(actions...).with("PRIORITY", strconv.Itoa(priority)).fields)
	}
}

// checkPorts refuses names that are in none of the tables.
func (p *planner) checkPorts(flag string, names []string, tables ...string) error {
	for _, name := range names {
		if !slices.ContainsFunc(tables, func(table string) bool { return p.db.Has(table, name) }) {
			return fmt.Errorf("%s: %s has no %q in %s", flag, p.db.File, name, strings.Join(tables, " or "))
		}
	}
	return nil
}

var errNothingWatched = errors.New("nothing to watch: give --watch, or a --config that has objectives")
