package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/export/deliver"
	"github.com/hopsight/hopsight/internal/model"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func define(name, help string, labels ...string) metric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return metric{prometheus.NewDesc("hopsight_"+name, help, labels, nil), kind}
}

var (
	sloWindows    = define("slo_windows_total", "Windows that were judged.", "slo")
	sloBroken     = define("slo_broken_windows_total", "Windows that broke.", "slo")
	sloDelay      = define("slo_delay_seconds", "A statistic of delay, in the last minute's worst window.", "slo", "statistic")
	sloLoss       = define("slo_loss_ratio", "The share of packets lost in the last minute's worst window.", "slo")
	sloThroughput = define("slo_throughput_bytes_per_second", "What arrived in the latest window.", "slo")
	sloJudged     = define("slo_judged_packets_total", "Packets that could be judged against a target.", "slo", "target")
	sloBad        = define("slo_bad_packets_total", "Packets that were late for a latency target, or lost for a loss target.", "slo", "target")
	sloBudget     = define("slo_budget_ratio", "The share of packets that a target allows to be bad.", "slo", "target")
	sloBurnt      = define("slo_budget_burnt_ratio", "Bad packets over those allowed, since the objective was loaded.", "slo", "target")

	linkPackets  = define("link_packets_total", "Packets that left by a port.", "node", "port", "next", "counted")
	linkBytes    = define("link_bytes_total", "Bytes that left by a port.", "node", "port", "next", "counted")
	linkDelay    = define("link_delay_seconds_total", "The sum of the delays that were measured at a port.", "node", "port", "next", "counted")
	linkTimed    = define("link_timed_packets_total", "How many delays were measured at a port.", "node", "port", "next", "counted")
	linkDrops    = define("link_drops_total", "Packets lost at a port, as reported or as inferred.", "node", "port", "next", "how")
	linkDelayMax = define("link_delay_max_seconds", "The longest delay at a port in the last minute.", "node", "port", "next")
	linkQueueMax = define("link_queue_max", "The longest queue at a port in the last minute, in the node's own unit.", "node", "port", "next")
	linkSpeed    = define("link_speed_bytes_per_second", "The speed of a port.", "node", "port", "next")

	senderReceived = define("sender_received_total", "Records received from a sender.", "node", "address", "hw_id")
	senderLost     = define("sender_lost_total", "Records missing from a sender's sequence: lost telemetry, not lost traffic.", "node", "address", "hw_id")
	senderRejected = define("sender_rejected_total", "A sender's records that could not be decoded.", "node", "address", "hw_id")
	senderHeard    = define("sender_last_heard_timestamp_seconds", "When a sender was last heard.", "node", "address", "hw_id")

	incidentsOpen  = define("incidents_open", "Incidents that are open.")
	incidentsTotal = define("incidents_total", "Incidents, by the cause that they opened with.", "cause")

	exportUp       = define("export_up", "0 if the last attempt to write to a server failed, and otherwise 1.", "to")
	exportSent     = define("export_sent_total", "Points or alerts that a server took.", "to")
	exportWaiting  = define("export_waiting", "Points or alerts in the queue for a server.", "to")
	exportGivenUp  = define("export_given_up_total", "Points or alerts that a server will never get.", "to", "reason")
	exportFailures = define("export_failures_total", "Attempts to write to a server that failed.", "to")
)

var causes = []model.Cause{
	model.Contention, model.SlowHop, model.ReportedDrop, model.Blackhole, model.LossyLink, model.Loop, model.PathChange, model.UnknownCause,
}

type output chan<- prometheus.Metric

func (out output) send(m metric, value float64, labels ...string) {
	for i := range labels {
		labels[i] = strings.ToValidUTF8(labels[i], "?")
	}
	out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

// Collect sends every sample. What was not measured has none, rather than a zero.
func (s *Snapshot) Collect(ch chan<- prometheus.Metric, names model.Names, standings []model.Standing) {
	out := output(ch)
	for i := range standings {
		s.objective(out, &standings[i])
	}
	for i := range s.links {
		l := &s.links[i]
		l.speed = cmp.Or(names.PortSpeed(l.place.Node, l.place.Port), l.speed)
		s.link(out, l, l.place.Label(names))
	}
	if s.otherLinks.seen != 0 {
		s.otherLinks.speed = 0
		s.link(out, &s.otherLinks, model.PlaceLabel{Node: Other})
	}
	for i := range s.senders {
		one, address := &s.senders[i], ""
		if one.id.Addr != (model.Addr{}) {
			address = one.id.Addr.String()
		}
		one.collect(out, names.NodeName(one.id.Node), address, strconv.Itoa(int(one.id.Unit)))
	}
	if s.otherSenders != (sender{}) {
		s.otherSenders.collect(out, Other, "", "")
	}
	out.send(incidentsOpen, float64(s.open))
	for _, cause := range causes {
		out.send(incidentsTotal, float64(s.causes[cause]), string(cause))
	}
}

func (s *Snapshot) objective(out output, standing *model.Standing) {
	name := standing.Name
	out.send(sloWindows, float64(standing.Windows), name)
	out.send(sloBroken, float64(standing.BrokenWindows), name)
	for _, t := range standing.Targets {
		if b := t.Budget; b.Judged > 0 {
			out.send(sloJudged, float64(b.Judged), name, t.Target)
			out.send(sloBad, float64(b.Bad), name, t.Target)
			out.send(sloBudget, b.Share, name, t.Target)
			if b.Share > 0 {
				out.send(sloBurnt, float64(b.Bad)/(b.Share*float64(b.Judged)), name, t.Target)
			}
		}
	}
	o, known := s.objectives[name]
	const judgingLag = 5 * time.Second
	if known && s.now.Sub(o.last.End) < o.last.Duration()+judgingLag {
		o.add(&o.last, s.now) // a window longer than a minute stands until the next
		if o.last.HasRate() {
			out.send(sloThroughput, o.last.Bps/8, name)
		}
	}
	for i, statistic := range []string{"p50", "p95", "p99", "max"} {
		if delay, ok := o.delays[i].get(s.now); ok {
			out.send(sloDelay, delay, name, statistic)
		}
	}
	showsLoss := slices.ContainsFunc(standing.Targets, func(t model.TargetStanding) bool { return t.Kind == model.LossKind && t.Budget.Judged > 0 })
	if loss, ok := o.loss.get(s.now); ok && (showsLoss || loss > 0) {
		out.send(sloLoss, loss, name)
	}
}

func (s *Snapshot) link(out output, l *link, at model.PlaceLabel) {
	for counted, t := range map[string]*traffic{"flows": &l.watched, "port": &l.own} {
		if t.seen {
			out.send(linkPackets, float64(t.packets), at.Node, at.Port, at.Next, counted)
		}
		if t.seen && model.Sized(t.packets, t.bytes) {
			out.send(linkBytes, float64(t.bytes), at.Node, at.Port, at.Next, counted)
		}
		if t.delays > 0 {
			out.send(linkDelay, t.delaySum, at.Node, at.Port, at.Next, counted)
			out.send(linkTimed, float64(t.delays), at.Node, at.Port, at.Next, counted)
		}
	}
	// These start at zero, or a rate would miss the first drops.
	out.send(linkDrops, float64(l.reported), at.Node, at.Port, at.Next, "reported")
	out.send(linkDrops, float64(l.inferred), at.Node, at.Port, at.Next, "inferred")
	if delay, ok := l.delayMax.get(s.now); ok {
		out.send(linkDelayMax, delay, at.Node, at.Port, at.Next)
	}
	if queue, ok := l.queueMax.get(s.now); ok {
		out.send(linkQueueMax, queue, at.Node, at.Port, at.Next)
	}
	if l.speed > 0 {
		out.send(linkSpeed, float64(l.speed)/8, at.Node, at.Port, at.Next)
	}
}

func (s *sender) collect(out output, labels ...string) {
	out.send(senderReceived, float64(s.received), labels...)
	out.send(senderRejected, float64(s.rejected), labels...)
	if s.sequenced {
		out.send(senderLost, float64(s.lost), labels...)
	}
	if s.heard != 0 {
		out.send(senderHeard, time.Duration(s.heard).Seconds(), labels...)
	}
}

// CollectQueues sends the samples of the exporters' queues.
func CollectQueues(ch chan<- prometheus.Metric, queues []deliver.Stats) {
	out := output(ch)
	for _, q := range queues {
		up := 0.0
		if q.DownSince.IsZero() {
			up = 1
		}
		out.send(exportUp, up, q.Name)
		out.send(exportSent, float64(q.Sent), q.Name)
		out.send(exportWaiting, float64(q.Waiting), q.Name)
		out.send(exportFailures, float64(q.Failures), q.Name)
		out.send(exportGivenUp, float64(q.Overflowed), q.Name, "overflow")
		out.send(exportGivenUp, float64(q.Refused), q.Name, "refused")
		out.send(exportGivenUp, float64(q.Expired), q.Name, "expired")
	}
}
