package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// explainDelay writes up a port that held packets: contention if a queue and
// load are behind the delay, and a slow hop if not.
func (w *draft) explainDelay() {
	e := w.e
	port := w.d.history.Port(e.place)
	// An input that begins in trouble shows the port's normal only afterwards.
	if now := port.Normal(); now.Known && (!e.delay.normal.Known || now.Delay < e.delay.normal.Delay/2 || now.Queue < e.delay.normal.Queue/4) {
		e.delay.normal = now
	}
	own := port.Own(e.when())
	e.delay.own.Merge(&model.HopStats{DelayMax: own.DelayMax, QueueMax: own.QueueMax, Marks: own.Marks})
	if e.blame == nil || e.blamedUntil < e.when().End {
		e.blame = w.d.blame(e)
	}
	queue, loaded := e.delay.queueing(), len(e.blame.culprits) > 0
	if queue == queueClear && e.lost == 0 && !e.delay.queueAccounts(e.blame.speed) {
		queue = queuePossible
	}
	if load, idle := e.idle(port); idle && !loaded && e.lost == 0 {
		queue = queuePossible
		defer w.say("Its own counters show it %s busy meanwhile, so no traffic, monitored or not, filled it.", model.FormatShare(load))
	}
	overflowed := e.lost > 0 && e.drop.Class == model.QueueDrop

	w.sayPlace()
	switch {
	case queue == queueClear, loaded && (queue != queueAbsent || overflowed):
		w.explainContention(queue)
	case overflowed:
		w.explainDrops()
	default:
		w.explainSlowHop(queue)
	}
}

func (w *draft) delayPlace() string {
	if w.e.delay.beyond() {
		return w.between(w.e.place)
	}
	return "at " + w.At.String()
}

func (w *draft) sayPlace() {
	facts := &w.e.delay
	var text string
	switch {
	case facts.beyond():
		text = fmt.Sprintf("Packets took up to %s longer than their fastest %s, in links or routers that take no part",
			model.FormatDuration(facts.at.DelayMax), w.between(w.e.place))
	case facts.at.DelayMax > 0:
		text = fmt.Sprintf("%s held packets for up to %s", w.At, model.FormatDuration(facts.at.DelayMax))
		if facts.isChronic() {
			text += ", and was never seen faster"
			w.doubt(model.Medium)
		} else if facts.normal.Known {
			text += ", normally " + model.FormatDuration(facts.normal.Delay)
		}
		if share := facts.excess / facts.pathExcess; facts.pathExcess > 0 && facts.at.Delays > 0 {
			text += fmt.Sprintf(": %s of the late packets' excess delay", model.FormatShare(share))
			if share < 0.5 {
				w.doubt(model.Medium)
			}
		} else if facts.at.Marks&model.Worst != 0 && facts.late > 0 {
			text += ", longer than any other hop on the path"
		}
	case facts.hotFor > 0:
		text = fmt.Sprintf("%s marked its queue as long for %s", w.At, model.FormatDuration(facts.hotFor))
		if facts.late > 0 && len(w.e.candidates) <= 1 {
			text += ", more than any other hop on the late packets' path"
		}
	default:
		return
	}
	w.say("%s.", text)
	if len(w.e.candidates) > 1 {
		w.tie(w.e.candidates)
		w.doubt(model.Medium)
		w.say("%d places on the path tie, and the telemetry cannot choose between them.", len(w.e.candidates))
	}
}

func (w *draft) sayQueue() {
	facts := &w.e.delay
	measured, queue := facts.queueRows > 0 || facts.ownSawIt(), max(facts.at.QueueMax, facts.own.QueueMax)
	switch {
	case facts.beyond():
		w.say("No queue there is measured.")
	case measured && facts.normal.Known && !facts.isChronic():
		w.say("Its queue reached %s, normally %s, in the node's own unit.", model.FormatCount(queue), model.FormatCount(facts.normal.Queue))
	case measured:
		w.say("Its queue reached %s, in the node's own unit.", model.FormatCount(queue))
	case facts.at.Marks&model.Contended != 0:
		if facts.at.DelayMax > 0 {
			w.say("It marked its queue as long for %s.", model.FormatDuration(facts.hotFor))
		}
	case facts.at.Marks&model.Watched != 0:
		w.say("Its queue stayed under the node's threshold.")
	default:
		w.say("The telemetry does not give its queue's depth.")
	}
}

func (w *draft) explainSlowHop(queue queueing) {
	b := w.e.blame
	w.Cause, w.what = model.SlowHop, fmt.Sprintf("slow-hop %s, with no load behind it", w.delayPlace())
	w.sayQueue()
	switch b.outcome {
	case noBaseline, noRates:
		w.what = "slow-hop " + w.delayPlace()
		if queue != queueAbsent {
			w.doubt(model.Low)
			w.say("With no usual rates to compare, contention cannot be ruled out.")
		}
	case someChanged:
		w.what = fmt.Sprintf("slow-hop %s, with no queue behind it", w.delayPlace())
		w.doubt(model.Medium)
		w.say("Its load rose to %s from %s, but no queue formed, so nobody is blamed.", bits(b.rate), bits(b.usual.rate))
	default:
		w.say("The flows seen there sent %s, normally %s, so nobody is blamed.", bits(b.rate), bits(b.usual.rate))
		if queue != queueAbsent {
			w.doubt(model.Medium)
		}
		if _, idle := w.e.idle(w.d.history.Port(w.e.place)); queue != queueAbsent && !idle {
			w.say("A queue made by traffic that the telemetry does not cover would look the same.")
		}
	}
	w.listBystanders()
}

func (w *draft) explainContention(queue queueing) {
	b := w.e.blame
	w.Cause, w.what = model.Contention, "contention "+w.delayPlace()
	w.sayQueue()
	if queue != queueClear {
		w.doubt(model.Medium)
	}
	if lost := w.lostInAll(); w.e.lost > 0 && !w.e.drop.Inferred {
		w.say("%s lost there, reported by the node: %s.", wasOrWere(w.e.lost), cmp.Or(w.e.drop.Reason, "no reason given"))
	} else if lost > w.e.stray {
		w.say("%s lost while the queue stood: inferred, as no node reported them.", wasOrWere(lost-w.e.stray))
	}
	if w.e.stray > 0 {
		w.say("%s lost on the same paths within seconds of it, and counted with it.", wasOrWere(w.e.stray))
	}
	w.sayLoad()

	switch b.outcome {
	case someChanged:
		w.listCulprits()
		if b.partly || b.baseline.Duration() < time.Second || b.baseline.Start >= b.period.End {
			w.doubt(model.Medium)
		}
	case simplyFull:
		w.what += ", which is simply full"
		w.say("No flow rose enough to explain the queue: the port is simply full. Its largest users are listed, and not blamed.")
		w.listLargest()
	case unmonitored:
		w.what += ", from unmonitored traffic"
		w.say("The flows seen do not explain the load: the rest is unmonitored traffic, so nobody is blamed.")
	case noneChanged:
		w.what += ", which no flow seen explains"
		w.doubt(model.Medium)
		w.say("No flow rose enough to explain the queue, so nobody is blamed: the load is unmonitored traffic, or the port is simply full. Give its speed in the config to tell which.")
		w.listLargest()
	case noBaseline:
		w.what += "; cannot tell whose traffic"
		w.doubt(model.Medium)
		w.say("The port was full from the start of the input, so there are no usual rates to tell who changed. Its largest users are listed, and not blamed.")
		w.listLargest()
	case noRates:
		w.doubt(model.Medium)
		w.say("This telemetry does not count traffic at quiet times, so there are no usual rates.")
		if len(b.culprits) == 0 {
			w.what += "; cannot tell whose traffic"
			break
		}
		w.say("The nodes marked %s as heavy.", model.Plural(len(b.culprits), "flow"))
		w.listCulprits()
	}
	w.listBystanders()
}

func (w *draft) sayLoad() {
	b := w.e.blame
	if b.rate == 0 || b.outcome == noRates {
		return
	}
	text := "The flows seen there offered up to " + bits(b.peak)
	if b.speed > 0 {
		text += fmt.Sprintf(", %s of the port's %s", model.FormatShare(b.peak/b.speed), bits(b.speed))
	}
	text += fmt.Sprintf("; %s over the whole %s", bits(b.rate), model.FormatDuration(b.period.Duration()))
	if b.outcome != noBaseline {
		text += ", and normally " + bits(b.usual.rate)
	}
	w.say("%s.", text)
}

func (w *draft) culprit(u *user, added float64) model.Culprit {
	c := model.Culprit{
		FlowLabel: w.label(u.flow), Bps: math.Round(8 * u.rate), UsualBps: math.Round(8 * u.usual.rate), Connections: u.connections,
	}
	if added > 0 {
		c.AddedBytes, c.Share = uint64(u.added), math.Round(1000*u.added/added)/1000
	}
	return c
}

func (w *draft) listCulprits() {
	const spelledOut = 3
	b, added := w.e.blame, 0.0
	for _, u := range b.culprits {
		added += u.added
	}
	for i, u := range b.culprits[:min(len(b.culprits), maxListed)] {
		c := w.culprit(u, added)
		w.Culprits = append(w.Culprits, c)
		if i < spelledOut && b.outcome == someChanged {
			w.say("%s sent %s, usually %s: it added %s, %s of what the culprits added.",
				c.FlowLabel, bits(u.rate), bits(u.usual.rate), model.FormatBytes(u.added), model.FormatShare(c.Share))
		}
	}
	w.Unlisted.Culprits = len(b.culprits) - len(w.Culprits)
	switch common := w.inCommon(b.culprits); {
	case len(b.culprits) == 1:
		w.what += ", caused by " + w.Culprits[0].String()
	case common != "":
		w.what += fmt.Sprintf(", caused by %d flows %s", len(b.culprits), common)
		w.say("The %d culprits are all %s.", len(b.culprits), common)
	default:
		w.what += fmt.Sprintf(", caused by %s and %s", w.Culprits[0], model.Plural(len(b.culprits)-1, "other flow"))
	}
	if b.outcome != someChanged {
		return
	}
	if largest := b.users[0]; !slices.Contains(b.culprits, largest) {
		w.say("The largest flow, %s, is not blamed: it sent %s, usually %s.", w.label(largest.flow), bits(largest.rate), bits(largest.usual.rate))
	}
	side := "before"
	if b.baseline.Start >= b.period.End {
		side = "after"
	}
	w.say("Usual rates are medians over the %s %s the contention.", model.FormatDuration(b.baseline.Duration()), side)
}

// inCommon says what several culprits share: "to 10.0.0.5, port 873".
func (w *draft) inCommon(users []*user) string {
	first := users[0].flow
	if first.Kind < model.HostFlow {
		return ""
	}
	all := func(same func(model.Flow) bool) bool {
		return !slices.ContainsFunc(users, func(u *user) bool { return !same(u.flow) })
	}
	host := func(a model.Addr) string {
		if name := w.d.names.HostName(a); name != "" {
			return name + " (" + a.String() + ")"
		}
		return a.String()
	}
	var parts []string
	if all(func(f model.Flow) bool { return f.Src == first.Src }) {
		parts = append(parts, "from "+host(first.Src))
	}
	if all(func(f model.Flow) bool { return f.Dst == first.Dst }) {
		parts = append(parts, "to "+host(first.Dst))
	}
	if first.DstPort != 0 && all(func(f model.Flow) bool { return f.DstPort == first.DstPort }) {
		parts = append(parts, fmt.Sprintf("on port %d", first.DstPort))
	}
	return strings.Join(parts, " ")
}

func (w *draft) listLargest() {
	const listed = 5
	for _, u := range w.e.blame.users[:min(len(w.e.blame.users), listed)] {
		w.Largest = append(w.Largest, w.culprit(u, 0))
	}
}

// listBystanders lists the flows that shared the port and are neither culprits nor victims.
func (w *draft) listBystanders() {
	named := map[model.Flow]bool{}
	for flow := range w.e.victims {
		named[flow.Service()] = true
	}
	for _, u := range w.e.blame.culprits {
		named[u.service] = true
	}
	for _, u := range w.e.blame.users {
		switch {
		case named[u.service] || u.service.Kind == model.NoFlow:
		case len(w.Bystanders) < maxListed:
			w.Bystanders = append(w.Bystanders, w.label(u.flow))
		default:
			w.Unlisted.Bystanders++
		}
	}
}

func (w *draft) explainMove() {
	e := w.e
	w.Cause, w.what = model.PathChange, fmt.Sprintf("path-change at %s, onto a slower path", w.At)
	w.say("%s moved from %s to %s.", model.Plural(len(e.victims), "flow"), w.route(e.before), w.route(e.path))
	before, after := w.d.usualDelay(e.before), w.d.usualDelay(e.path)
	if before > 0 && after > before {
		w.say("No hop is slower than its own normal: the new path's hops normally take %s, and the old one's %s.",
			model.FormatDuration(after), model.FormatDuration(before))
		return
	}
	w.doubt(model.Medium)
	w.say("No hop on the new path is slower than its own normal, and the packets were late only once they took it.")
}

func (w *draft) explainUnplacedDelay() {
	e := w.e
	w.Cause, w.what = model.UnknownCause, "cannot tell why; the delay arose "+w.oneOf(e.candidates)
	if worst := e.delay.path.DelayMax; worst > 0 {
		w.say("Packets took up to %s, but no node on their path was much slower than its own normal or held most of that.", model.FormatDuration(worst))
	} else {
		w.say("No node that the telemetry names marked its queue as long, and it gives no delay for each hop.")
	}
	if e.delay.kind == model.OneWay || e.delay.kind == model.AboveFloor {
		w.say("The delay was measured from end to end, so it may lie on a link or in a router that takes no part.")
	}
}

func bits(bytesPerSecond float64) string { return model.FormatRate(8 * bytesPerSecond) }

func wasOrWere(packets uint64) string {
	if packets == 1 {
		return "1 packet was"
	}
	return model.Plural(packets, "packet") + " were"
}
