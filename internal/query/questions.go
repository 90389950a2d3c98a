package query

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Question is one thing that can be asked: a route of the API.
type Question struct {
	Path    string
	Summary string
	Params  []Param
	Result  reflect.Type
	// recent is how far back a live collector looks by default; 0 is all history.
	recent time.Duration
	answer func(*asking) any
}

// Param is one parameter of a question.
type Param struct {
	Name, About string
	Required    bool
	// Choices are the only values allowed, if there are any.
	Choices []string
	// Max is set on a whole number, which runs from 1 to it.
	Max int
}

// Recent is the range of most questions to a live collector that give no start.
const Recent = 15 * time.Minute

const timeForms = `RFC 3339, "2026-01-05 02:14" or "02:14" in UTC, a time ago such as "15m", "+3.5s" into the data, or Unix seconds`

var (
	rangeParams = []Param{
		{Name: "since", About: "Start of the range: " + timeForms + ". Default: 15 minutes before the end on a live collector (all history for incidents), and all of a capture."},
		{Name: "until", About: "End of the range, in the same forms. Default: now, or the end of a capture."},
	}
	filterParam = Param{Name: "filter", About: `Selects traffic in tcpdump's words: "host 10.1.2.3 and tcp port 5432 and node leaf1".`}
	placeParams = []Param{
		{Name: "node", About: "Only traffic that left this node, given by name, id or address."},
		{Name: "port", About: "With node: only by this egress port, given by number or name."},
		{Name: "next", About: "With node: only towards this node."},
	}
	pageParams = []Param{
		{Name: "limit", About: fmt.Sprintf("The most items in a page. Default: %d.", DefaultLimit), Max: MaxLimit},
		{Name: "cursor", About: "The page.next of the answer before, with the other parameters unchanged."},
	}
	pointsParam  = Param{Name: "points", About: fmt.Sprintf("The most points on the time axis. Default: %d.", DefaultPoints), Max: MaxPoints}
	idParam      = Param{Name: "id", About: "The incident's id.", Required: true}
	sloParam     = Param{Name: "slo", About: "Only this objective."}
	seriesParams = slices.Concat(rangeParams, []Param{pointsParam})
	listParams   = slices.Concat(rangeParams, []Param{filterParam}, placeParams, pageParams)
)

func choice[T ~string](name, about string, choices ...T) Param {
	p := Param{Name: name, About: about}
	for _, c := range choices {
		p.Choices = append(p.Choices, string(c))
	}
	return p
}

func question[R any](path, summary string, answer func(*asking) *R, params []Param, more ...Param) Question {
	return Question{Path: path, Summary: summary, Params: slices.Concat(params, more), Result: reflect.TypeFor[R](),
		recent: Recent, answer: func(a *asking) any { return answer(a) }}
}

func (q Question) overAllHistory() Question {
	q.recent = 0
	return q
}

// Questions lists all that can be asked.
var Questions = []Question{
	question("status", "What is broken, and can the telemetry be trusted?", (*asking).status, rangeParams, filterParam),
	question("slos", "Each objective, with its verdicts over time.", (*asking).slos, seriesParams, sloParam),
	question("incidents", "The incidents, in the shape of analyze --json.", (*asking).incidents, listParams, sloParam,
		choice("cause", "Only this cause.", model.Contention, model.SlowHop, model.ReportedDrop, model.Blackhole, model.LossyLink,
			model.Loop, model.PathChange, model.UnknownCause),
		choice("open", "Only open, or only closed, incidents.", "true", "false"),
		choice("order", "Which come first. Default: oldest.", "oldest", "newest")).overAllHistory(),
	question("incidents/{id}", "One incident.", (*asking).incident, nil, idParam),
	question("incidents/{id}/timeline", "The victims, the port and its traffic on one time axis, by default around the incident.",
		(*asking).timeline, seriesParams, idParam, filterParam),
	question("flows", "The flows that match, and whether the network hurt them. With node and port: a link's flows.", (*asking).flows, listParams,
		choice("by", "What counts as one flow. Default: connection.", "connection", "service", "hosts"),
		choice("sort", "Which come first. Default: bytes.", "bytes", "packets", "loss", "delay")),
	question("flows/series", "Delay heat map, loss, rate and paths over time, of the flows that match.", (*asking).flowSeries,
		slices.Concat(seriesParams, placeParams), filterParam),
	question("drops", "Where packets were lost and why, and the loops.", (*asking).drops, listParams),
	question("loops", "Whether packets looped, and whether they still do.", (*asking).loops, listParams),
	question("links", "The topology as the range shows it, with each link's delay, loss and load.", (*asking).links, listParams,
		choice("sort", "Which come first. Default: place.", "place", "delay", "loss", "load")),
	question("links/series", "One port's delay, load and traffic by flow over time. It needs node.", (*asking).linkSeries,
		slices.Concat(seriesParams, placeParams), filterParam),
	question("bursts", "Short spells of queueing that averages hide, by port.", (*asking).bursts, listParams),
	question("journeys", "Single packets, hop by hop, newest first.", (*asking).journeys, listParams,
		choice("verdict", "Only journeys that ended so.", "delivered", "dropped", "looped", "unknown"),
		choice("kept", "Only journeys kept for this reason.", "example", "abnormal", "marked", "protocol")),
	question("events", "Drops, loops, path changes, pauses and NACKs as they were recorded, newest first.", (*asking).events, listParams,
		choice("kind", "Only this kind.", "drop", "loop", "path-change", "pause", "nack", "probe", "suspected-drop")),
	question("pauses", "Pause frames and RoCE NACKs by port, from mirrors.", (*asking).pauses, listParams),
	question("ecmp", "How evenly nodes share traffic over links of equal cost, and the flows behind an imbalance.", (*asking).ecmp, rangeParams,
		filterParam, Param{Name: "node", About: "Only the links of this node, given by name, id or address."}),
	question("diff", "What changed between an earlier range and the range asked for.", (*asking).diff, rangeParams, filterParam,
		Param{Name: "before_since", About: "Start of the earlier range. Default: it is as long as the later one."},
		Param{Name: "before_until", About: "End of the earlier range. Default: the start of the later one."}),
	question("doctor", "The health of each sender and of the collector, with remedies. The filter selects senders by node or host.", (*asking).doctor, rangeParams, filterParam),
}
