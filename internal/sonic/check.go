package sonic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/config/strict"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error: the switch will not do what the entry says.
	Error Severity = "error"
	// Warning: it works, but misleads, or fails SONiC's own validation.
	Warning Severity = "warning"
	// Note: nothing is known to be wrong.
	Note Severity = "note"
)

// Finding is one thing to know about one entry.
type Finding struct {
	// Key is "TABLE|name", or the table alone if it has no entries.
	Key      string   `json:"key"`
	Severity Severity `json:"severity"`
	// Code names the kind of finding, for scripts.
	Code string `json:"code"`
	// Message says what will really happen.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
}

// Report is the result of [Check].
type Report struct {
	Files    []Checked `json:"files"`
	Findings []Finding `json:"findings"`
	Notes    []Finding `json:"notes"`
}

// Checked says how a file was judged.
type Checked struct {
	File string `json:"file"`
	Target
	// Entries counts those that belong to DTel or Everflow.
	Entries int `json:"entries"`
}

// Check judges the DTel and Everflow entries of one network's switches.
func Check(target Target, dbs ...*configdb.DB) Report {
	report := Report{Findings: []Finding{}, Notes: []Finding{}}
	ids := map[uint32]string{}
	for _, db := range dbs {
		c := &checker{db: db, Target: target.For(db), lags: db.LAGs(), report: &report, seen: map[string]bool{}}
		c.tableNames()
		c.dtel()
		c.policers()
		c.mirrorSessions()
		c.aclTables()
		c.rules()
		c.repeats()
		if id := db.SwitchID(); id != 0 && ids[id] != "" {
			c.at(configdb.DTel, "SWITCH_ID").fail("switch-id", "give each switch its own id",
				"%s has id %d too, so the collector takes the two switches for one", ids[id], id)
		} else {
			ids[id] = db.File
		}
		report.Files = append(report.Files, Checked{db.File, c.Target, len(c.seen)})
	}
	return report
}

type checker struct {
	Target
	db     *configdb.DB
	lags   map[string]string
	report *Report
	seen   map[string]bool
}

// entry is the one being judged. It may be one that should exist and does not.
type entry struct {
	*checker
	configdb.Entry
	table, key string
}

func (c *checker) at(table, key string) entry {
	if c.db.Has(table, key) {
		c.seen[configdb.Key(table, key)] = true
	}
	return entry{c, c.db.Tables[table][key], table, key}
}

func (c *checker) entries(table string) []entry {
	var all []entry
	for _, key := range c.db.Tables[table].Keys() {
		all = append(all, c.at(table, key))
	}
	return all
}

// lacks is false of anything that a partial DB may simply not show.
func (c *checker) lacks(table, key string) bool { return !c.db.Partial && !c.db.Has(table, key) }

func (e entry) add(severity Severity, code, fix, message string) {
	f := Finding{configdb.Key(e.table, e.key), severity, code, message, fix, e.db.File, e.db.Line(e.table, e.key)}
	if severity == Note {
		e.report.Notes = append(e.report.Notes, f)
	} else {
		e.report.Findings = append(e.report.Findings, f)
	}
}

func (e entry) fail(code, fix, format string, args ...any) {
	e.add(Error, code, fix, fmt.Sprintf(format, args...))
}

func (e entry) warn(code, fix, format string, args ...any) {
	e.add(Warning, code, fix, fmt.Sprintf(format, args...))
}

func (e entry) note(code, fix, format string, args ...any) {
	e.add(Note, code, fix, fmt.Sprintf(format, args...))
}

// yang reports what orchagent takes and SONiC's schema does not.
func (e entry) yang(fix, format string, args ...any) {
	e.warn("yang", fix, "%s: orchagent takes it, but YANG validation, as in config apply-patch, refuses it", fmt.Sprintf(format, args...))
}

// nearest returns the known word that was probably meant, or "".
func nearest(word string, known []string) string {
	lower := make([]string, len(known))
	for i, k := range known {
		if strings.EqualFold(k, word) {
			return k
		}
		lower[i] = strings.ToLower(k)
	}
	if near, ok := strict.Nearest(word, lower); ok {
		return known[slices.Index(lower, near)]
	}
	return ""
}

// respell is the fix for a word that is none of the known ones.
func respell(word string, known []string) string {
	if near := nearest(word, known); near != "" {
		return "write " + near
	}
	return "use one of " + brief(known, 12)
}

// point is the fix for a reference to an entry that does not exist.
func (c *checker) point(table, name string) string {
	// Looking for a near name in a huge table, for each of a huge number of
	// entries, would take minutes.
	if len(c.db.Tables[table]) <= 200 {
		if near := nearest(name, c.db.Tables[table].Keys()); near != "" {
			return fmt.Sprintf("add %s, or refer to %s", configdb.Key(table, name), near)
		}
	}
	return "add " + configdb.Key(table, name)
}

func brief(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// tableNames finds tables that were meant for telemetry and that nothing reads.
func (c *checker) tableNames() {
	for _, name := range slices.Sorted(maps.Keys(c.db.Tables)) {
		meant := meantTable(name)
		if meant == "" || meant == name {
			continue
		}
		fix := "rename the table " + meant
		if strings.Contains(strings.ToUpper(name), "WATCHLIST") {
			fix = "write its rules in ACL_RULE, with keys such as " + flowWatchlist + "|name"
		}
		for _, e := range c.entries(name) {
			e.fail("unknown-table", fix, "nothing reads a table named %s, so the entry is ignored silently", name)
		}
	}
}

func meantTable(name string) string {
	upper := strings.NewReplacer("-", "_", " ", "").Replace(strings.ToUpper(name))
	for _, table := range configdb.TelemetryTables {
		if upper == table || upper == table+"S" || upper == table+"_TABLE" {
			return table
		}
	}
	if strings.HasPrefix(upper, "DTEL") {
		// The design document once lettered its tables, as in DTEL_B_REPORT_SESSION_TABLE.
		for _, table := range []string{configdb.QueueReport, configdb.INTSession, configdb.ReportSession, configdb.Event} {
			if strings.Contains(upper, strings.TrimPrefix(table, "DTEL_")) || nearest(upper, []string{table}) != "" && len(upper) > len("DTEL_") {
				return table
			}
		}
		return configdb.DTel
	}
	for _, table := range []string{configdb.MirrorSession, configdb.Policer, configdb.ACLRule, configdb.ACLTable} {
		// Real tables, such as PBH_RULE and POLICY, are further off or do not end alike.
		if grown := len(upper) - len(table); grown >= -1 && grown <= 1 && upper[:3] == table[:3] && upper != "POLICY" && nearest(upper, []string{table}) != "" {
			return table
		}
	}
	return ""
}

func (c *checker) repeats() {
	for _, r := range c.db.Repeats {
		if !slices.Contains(configdb.TelemetryTables, r.Table) {
			continue
		}
		what := "the table"
		if r.Field != "" {
			what = "field " + r.Field
		} else if r.Key != "" {
			what = "the entry"
		}
		entry{checker: c, table: r.Table, key: r.Key}.fail("repeated", "merge the two, or rename one",
			"%s is given again on line %d: SONiC keeps the last and drops the first silently", what, r.Line)
	}
}
