package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// findings writes what is wrong with the senders, and what was assumed about them.
func (p *page) findings(r *pipeline.Result) {
	notes := append(silences(r.Senders), senderNotes(r.Senders)...)
	lead := field("Note")
	for _, note := range notes[:min(len(notes), shownInFull)] {
		p.hang(lead, fieldWidth, note)
		lead = field("")
	}
	if len(notes) > 0 {
		p.hang(lead, fieldWidth, "For each sender and the remedies: hopsight doctor --read FILE")
	}
}

// silences names the busy senders that stopped well before the input did.
func silences(senders []decode.SenderInfo) []string {
	const leastQuiet, leastMissed = time.Second, 50
	var end model.Time
	for i := range senders {
		end = max(end, senders[i].LastSeen)
	}
	var names []string
	var since model.Time
	for i := range senders {
		s := &senders[i]
		// A sender that was only heard briefly may report just drops or full queues.
		steady := s.LastSeen.Sub(s.FirstSeen) >= leastQuiet
		if quiet := end.Sub(s.LastSeen); steady && quiet >= leastQuiet && s.Rate*quiet.Seconds() >= leastMissed {
			names, since = append(names, senderName(s)), max(since, s.LastSeen)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: Silent for at least the last %s of the input. Either its traffic or its telemetry stopped.",
		someOf(names), model.FormatDuration(end.Sub(since)))}
}

// senderNotes gives each finding once, after the senders that have it. Harmless ones come last.
func senderNotes(senders []decode.SenderInfo) (notes []string) {
	var serious, harmless []string
	who := map[string][]string{}
	for i := range senders {
		for _, f := range senders[i].Findings {
			switch {
			case who[f.Problem] != nil:
			case f.Harmless:
				harmless = append(harmless, f.Problem)
			default:
				serious = append(serious, f.Problem)
			}
			who[f.Problem] = append(who[f.Problem], senderName(&senders[i]))
		}
	}
	for _, problem := range append(serious, harmless...) {
		notes = append(notes, someOf(who[problem])+": "+problem)
	}
	return notes
}

func senderName(s *decode.SenderInfo) string {
	if s.Name == "" && s.Node != "" && s.Node != s.Address {
		return "node " + s.Node
	}
	return cmp.Or(s.Name, s.Address, "live packets")
}

// someOf lists the first few names. A node's pipes are senders of one name, and count once.
func someOf(names []string) string {
	names = slices.Compact(names)
	text := strings.Join(names[:min(len(names), shownInFull)], ", ")
	if more := len(names) - shownInFull; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
