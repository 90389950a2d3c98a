package intsight

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// Logs is one run's reports, in time order on aligned clocks. Time 0 is the
// start of the earliest epoch that was reported.
type Logs struct {
	network  *network
	config   *config.Config
	flows    flowTable
	clocks   clocks
	paths    paths
	sampling model.Sampling
	reports  []wire.Report
	read     int
	used     int
	row      model.FlowRow
	warn     func(format string, args ...any)
}

// OpenLogs reads a folder that holds network.json and logs/sN-reports.csv, or
// .txt where there is no .csv. Warn may be nil.
func OpenLogs(dir string, warn func(string)) (*Logs, error) {
	if warn == nil {
		warn = func(string) {}
	}
	description, files, err := findFiles(dir)
	if err != nil {
		return nil, err
	}
	l := &Logs{paths: paths{}, warn: func(format string, args ...any) { warn(dir + ": " + fmt.Sprintf(format, args...)) }}
	if l.network, err = readNetwork(description, warn); err != nil {
		return nil, err
	}
	for _, number := range slices.Sorted(maps.Keys(files)) {
		if l.reports, err = readLog(files[number], l.reports, warn); err != nil {
			return nil, err
		}
	}
	l.read, l.config = len(l.reports), l.network.config()
	l.checkFiles(files)
	l.align()
	l.mend()
	l.checkFlows()
	l.checkRoutes()
	l.used, l.sampling = len(l.reports), model.WhenEventful
	if slices.ContainsFunc(l.reports, l.calm) {
		l.sampling = model.Counted
	}
	return l, nil
}

// Config returns the names and the objectives that network.json gives.
func (l *Logs) Config() *config.Config { return l.config }

// Reports returns how many reports the logs hold, and how many of them give no row.
func (l *Logs) Reports() (read, rejected uint64) { return uint64(l.read), uint64(l.read - l.used) }

// Peek returns the report that Next will turn into a row, or nil at the end.
func (l *Logs) Peek() *wire.Report {
	if len(l.reports) == 0 {
		return nil
	}
	return &l.reports[0]
}

// Next returns the next row, which is valid until the next call, or io.EOF.
func (l *Logs) Next() (*model.FlowRow, error) {
	if len(l.reports) == 0 {
		return nil, io.EOF
	}
	r, row := &l.reports[0], &l.row
	l.reports = l.reports[1:]
	path := l.paths.get(endsOf(r), func(e ends) []model.Step { steps, _ := l.network.route(e); return steps })
	setRow(row, r, path, model.Time(epochs(l.clocks.start(r))))
	row.Flow, row.Sampling = numberedFlow(r), l.sampling
	tally := model.Tally{Late: uint64(r.HighDelays)}
	if pair, ok := l.flows.lookup(l.network, r); ok {
		row.Flow = model.Flow{
			Src: model.AddrOf(l.network.address(pair.src)), Dst: model.AddrOf(l.network.address(pair.dst)), Kind: model.HostFlow,
		}
		if p := l.network.promises[pair]; p != nil {
			tally.Limit = p.limit
		}
	}
	// The last node times only the flows that it has a limit for.
	if tally == (model.Tally{}) {
		row.DelayKind = model.NoDelay
	} else {
		row.Tallies = append(row.Tallies, tally)
	}
	return row, nil
}

// calm reports whether only a node that reports every epoch would have sent r.
func (l *Logs) calm(r wire.Report) bool {
	pair, ok := l.flows.lookup(l.network, &r)
	p := l.network.promises[pair]
	starved := ok && p != nil && uint64(r.EgressBytes) < p.leastBytes
	return !eventful(&r) && !starved
}

func (l *Logs) checkFiles(files map[int]string) {
	var missing []uint16
	for s := 1; s <= l.network.switches; s++ {
		if files[s] == "" {
			missing = append(missing, uint16(s))
		}
	}
	if len(missing) > 0 {
		l.warn("no log for %s: flows that end there are not seen", switchList(missing))
	}
	if l.read == 0 {
		l.warn("the logs hold no reports")
	}
}

func switchList(numbers []uint16) string {
	names := make([]string, len(numbers))
	for i, n := range numbers {
		names[i] = fmt.Sprint("s", n)
	}
	return strings.Join(names, ", ")
}

func (l *Logs) align() {
	var groups [][]uint16
	l.clocks, groups = alignClocks(l.reports)
	if len(groups) > 1 {
		l.warn("no report compares the clocks of %s with those of %s: assuming that their first reports were at the same time",
			switchList(groups[0]), switchList(slices.Concat(groups[1:]...)))
	}
	l.reports = slices.DeleteFunc(l.reports, func(r wire.Report) bool { return !l.clocks.fits(&r) })
	if n := l.read - len(l.reports); n > 0 {
		l.warn("skipped %s whose epochs do not fit the other reports' clocks: did a switch restart?", model.Plural(n, "report"))
	}
	slices.SortStableFunc(l.reports, func(a, b wire.Report) int { return l.order(&a, &b) })
}

// order is 0 for reports of the same flow and epoch.
func (l *Logs) order(a, b *wire.Report) int {
	return cmp.Or(cmp.Compare(l.clocks.start(a), l.clocks.start(b)),
		cmp.Compare(a.Dst, b.Dst), cmp.Compare(a.Flow, b.Flow), cmp.Compare(a.Src, b.Src))
}

// mend handles an epoch that was reported in pieces, as happens when packets
// are reordered. The ingress counters run on across the pieces while the egress
// counters restart, so each piece alone would show the others as lost.
func (l *Logs) mend() {
	before := len(l.reports)
	l.reports = slices.Compact(l.reports)
	if n := before - len(l.reports); n > 0 {
		l.warn("skipped %s logged twice", model.Plural(n, "report"))
	}
	for i := 1; i < len(l.reports); i++ {
		earlier, r := &l.reports[i-1], &l.reports[i]
		if l.order(earlier, r) != 0 {
			continue
		}
		first := i - 1
		for i+1 < len(l.reports) && l.order(r, &l.reports[i+1]) == 0 {
			i++
		}
		moveLossToLast(l.reports[first : i+1])
	}
}

func moveLossToLast(pieces []wire.Report) {
	var packetsIn, bytesIn, packetsOut, bytesOut uint32
	for i := range pieces {
		r := &pieces[i]
		packetsIn, bytesIn = max(packetsIn, r.IngressPackets), max(bytesIn, r.IngressBytes)
		packetsOut, bytesOut = packetsOut+r.EgressPackets, bytesOut+r.EgressBytes
		r.IngressPackets, r.IngressBytes, r.Drops = r.EgressPackets, r.EgressBytes, 0
	}
	last := &pieces[len(pieces)-1]
	last.IngressPackets += packetsIn - min(packetsIn, packetsOut)
	last.IngressBytes += bytesIn - min(bytesIn, bytesOut)
}

// checkFlows distrusts the whole table if much of it is wrong, since the ids
// that fit may then do so by chance.
func (l *Logs) checkFlows() {
	l.flows = l.network.flowTable()
	fits := map[model.Flow]bool{}
	for i := range l.reports {
		_, fits[numberedFlow(&l.reports[i])] = l.flows.lookup(l.network, &l.reports[i])
	}
	all := len(fits)
	maps.DeleteFunc(fits, func(_ model.Flow, ok bool) bool { return ok })
	switch wrong := len(fits); {
	case wrong*3 > all:
		l.flows = nil
		l.warn("%d of %d flow ids do not fit network.json, which may be another run's: showing all flows by number", wrong, all)
	case wrong > 0:
		l.warn("network.json does not explain %s: showing them by number", model.Plural(wrong, "flow id"))
	}
}

func (l *Logs) checkRoutes() {
	seen := map[ends]bool{}
	var longer, tied []ends
	for i := range l.reports {
		e := endsOf(&l.reports[i])
		if seen[e] {
			continue
		}
		seen[e] = true
		if steps, shortest := l.network.route(e); !shortest {
			longer = append(longer, e)
		} else if slices.ContainsFunc(steps, func(s model.Step) bool { return !s.Node.Known() }) {
			tied = append(tied, e)
		}
	}
	if len(longer) > 0 {
		l.warn("node_links gives no shortest route for %s, such as s%d to s%d in %s: only the ends are known",
			model.Plural(len(longer), "path"), longer[0].src, longer[0].dst, model.Plural(int(longer[0].length), "hop"))
	}
	if len(tied) > 0 {
		l.warn("equal-cost routes leave hops unresolved on %s, such as s%d to s%d",
			model.Plural(len(tied), "path"), tied[0].src, tied[0].dst)
	}
}
