package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// maxListed bounds each of an incident's lists of flows.
const maxListed = 200

// draft is an incident being written.
type draft struct {
	model.Incident
	d *Diagnoser
	e *episode
	// flows are the victims, worst first.
	flows []model.Flow
	// what ends the verdict: "contention at s3 towards s4".
	what string
}

// incident writes up an episode as it stands.
func (d *Diagnoser) incident(e *episode) model.Incident {
	w := &draft{d: d, e: e, Incident: model.Incident{
		Span: e.when(), Open: !e.closed, Confidence: model.High,
		Breaches: []model.Breach{}, Path: []model.PathHop{}, Affected: []model.Affected{},
		Culprits: []model.Culprit{}, Bystanders: []model.FlowLabel{},
	}}
	w.listVictims()
	w.listBreaches()
	w.At.PlaceLabel = e.place.Label(d.names)
	switch e.kind {
	case delayed:
		w.explainDelay()
	case moved:
		w.explainMove()
	case lateSomehow:
		w.explainUnplacedDelay()
	case dropped:
		w.explainDrops()
	case looped:
		w.explainLoop()
	case vanished, lostSomehow:
		w.explainVanishing()
	}
	w.sayHowMeasured()
	w.drawPath()
	w.Verdict = w.verdict()
	return w.Incident
}

func (w *draft) say(format string, args ...any) {
	w.Evidence = append(w.Evidence, sentence(fmt.Sprintf(format, args...)))
}

// sentence capitalises the words that this package puts before a bare number.
func sentence(text string) string {
	for _, word := range []string{"node ", "flow ", "an unknown "} {
		if strings.HasPrefix(text, word) {
			return strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return text
}

// doubt lowers the confidence to at most the given level.
func (w *draft) doubt(level model.Confidence) {
	if level == model.Low || w.Confidence == model.High {
		w.Confidence = level
	}
}

func (w *draft) label(flow model.Flow) model.FlowLabel { return flow.Label(w.d.names) }

func (w *draft) listVictims() {
	victims := w.e.victims
	w.flows = slices.SortedFunc(maps.Keys(victims), func(a, b model.Flow) int {
		x, y := victims[a], victims[b]
		if x.breached != y.breached {
			if x.breached {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(y.mostLate()+y.lost(), x.mostLate()+x.lost()), a.Compare(b))
	})
	for _, flow := range w.flows[:min(len(w.flows), maxListed)] {
		v := victims[flow]
		late, lost := v.mostLate(), v.lost()
		w.Affected = append(w.Affected, model.Affected{
			FlowLabel: w.label(flow), Packets: max(uint64(math.Round(w.d.sentBy(flow, v))), late+lost), Late: late, Lost: lost,
		})
	}
	w.Unlisted.Affected = len(w.flows) - len(w.Affected)
}

// lostInAll returns the packets lost, by events or by rows, whichever knows of more.
func (w *draft) lostInAll() uint64 {
	var lost uint64
	for _, v := range w.e.victims {
		lost += v.lost()
	}
	return max(lost, w.e.lost)
}

func (w *draft) listBreaches() {
	for _, b := range w.e.breaches {
		w.Breaches = append(w.Breaches, b.Breach)
		w.say("%s broke %q in %s; the worst was %s.", b.SLO, b.Target, model.Plural(b.Windows, "window"), b.Worst)
	}
	if len(w.Breaches) == 0 {
		w.say("No objective broke, or none covers these flows.")
	}
}

// tie lists the places that the evidence cannot choose between.
func (w *draft) tie(places []model.Place) {
	for _, place := range places {
		w.At.Candidates = append(w.At.Candidates, place.Label(w.d.names))
	}
}

// oneOf sets the location from candidates alone, and returns it in words.
func (w *draft) oneOf(places []model.Place) string {
	switch len(places) {
	case 0:
		w.doubt(model.Low)
		return "at a place that the telemetry does not show"
	case 1:
		w.doubt(model.Medium)
		w.At.PlaceLabel = places[0].Label(w.d.names)
		return w.between(places[0])
	}
	w.doubt(model.Low)
	w.tie(places)
	return fmt.Sprintf("at one of %d places", len(places))
}

func (w *draft) between(link model.Place) string {
	if !link.Next.Known() {
		return "after " + link.Label(w.d.names).String()
	}
	from := model.Place{Node: link.Node, Port: link.Port}
	return fmt.Sprintf("between %s and %s", from.Label(w.d.names), w.node(link.Next))
}

func (w *draft) node(n model.Node) string {
	return model.Place{Node: n, Port: model.NoPort}.Label(w.d.names).String()
}

func (w *draft) route(path *model.Path) string {
	names := make([]string, len(path.Steps))
	for i, step := range path.Steps {
		names[i] = cmp.Or(w.d.names.NodeName(step.Node), "?")
	}
	return strings.Join(names, " > ")
}

func (w *draft) sayHowMeasured() {
	// Past this much lost telemetry, rates and places are too patchy to lean on.
	const patchy = 0.25
	text := "Measured: " + w.e.sampling.String()
	if kind := w.e.delay.kind; kind != model.NoDelay {
		text = "Measured: " + kind.String() + "; " + w.e.sampling.String()
	}
	if untimed := w.e.delay.untimed; untimed >= slo.WorthSaying {
		text += "; delay on as little as " + model.FormatShare(1-untimed) + " of the packets"
	}
	if received, lost := w.d.history.Telemetry(w.e.span); lost > 0 {
		share := float64(lost) / float64(received+lost)
		text += fmt.Sprintf(". Around then %s of the reports were lost on their way here, which is not counted as lost traffic", model.FormatShare(share))
		if share > patchy {
			w.doubt(model.Medium)
		}
	}
	w.say("%s.", text)
	if w.e.cutShort {
		w.say("It was still going on when the input ended.")
	}
}

// drawPath shows the worst victim's path, or the loop, with the place marked.
func (w *draft) drawPath() {
	path := w.e.path
	if w.e.kind != looped || path == nil {
		path = w.pathOfVictims()
	}
	if path == nil {
		return
	}
	for i := range path.Steps {
		place := path.Place(i)
		bad := place.Node.Known() && (place.Meets(w.e.place) || slices.ContainsFunc(w.e.candidates, place.Meets))
		if w.e.kind == looped && path == w.e.path {
			place, bad = w.e.loopLink(i), true
		} else if w.e.kind == dropped || w.e.kind == looped {
			bad = place.Node == w.e.place.Node
		}
		w.Path = append(w.Path, model.PathHop{PlaceLabel: place.Label(w.d.names), Bad: bad})
	}
}

func (w *draft) pathOfVictims() *model.Path {
	for _, flow := range w.flows {
		path := w.e.victims[flow].path
		if path == nil {
			continue
		}
		// A lost packet's path stops short. Show where the flow was going, if known.
		for s := range w.d.history.Flow(flow) {
			if path.Partial && !s.Path.Partial && s.Path.Index(w.e.place) >= 0 {
				path = s.Path
			}
		}
		return path
	}
	if w.e.blame != nil && len(w.e.blame.users) > 0 {
		return w.e.blame.users[0].path
	}
	return nil
}

func (w *draft) verdict() string {
	if len(w.Breaches) == 0 {
		return strings.ToUpper(w.what[:1]) + w.what[1:] + "."
	}
	first := w.Breaches[0]
	text := fmt.Sprintf("%s broke %s (worst %s)", first.SLO, first.Target, first.Worst)
	if more := len(w.Breaches) - 1; more > 0 {
		text += ", and " + model.Plural(more, "more target")
	}
	return text + ": " + w.what + "."
}
