package bmv2

import (
	"fmt"
	"strings"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
)

// Commands returns a setup as input for bmv2's own command line.
func Commands(s psa.Setup) string {
	var b strings.Builder
	fmt.Fprintln(&b, "mirroring_add", s.Clone.Session, s.Clone.Port)
	for _, q := range s.Queues {
		fmt.Fprintln(&b, "set_queue_depth", q.Packets, q.Port)
		fmt.Fprintln(&b, "set_queue_rate", q.PerSecond, q.Port)
	}
	for _, t := range s.Tables {
		if t.Default != nil {
			fmt.Fprintf(&b, "table_set_default %s %s%s\n", t.Name, t.Default.Name, paramsText(t.Default.Params))
			continue
		}
		fmt.Fprintln(&b, "table_clear", t.Name)
		for _, e := range t.Entries {
			fmt.Fprintf(&b, "table_add %s %s%s =>%s%s\n", t.Name, e.Action.Name, matchText(e.Match), paramsText(e.Action.Params), rankText(e.Rank))
		}
	}
	return b.String()
}

func matchText(keys []psa.Key) (text string) {
	for _, k := range keys {
		switch text += " " + k.Value.String(); {
		case k.Prefix != nil:
			text += fmt.Sprint("/", *k.Prefix)
		case k.Mask != nil:
			text += "&&&" + k.Mask.String()
		case k.High != nil:
			text += "->" + k.High.String()
		}
	}
	return text
}

func paramsText(params []psa.Value) (text string) {
	for _, p := range params {
		text += " " + p.String()
	}
	return text
}

func rankText(rank int) string {
	if rank == 0 {
		return ""
	}
	return fmt.Sprint(" ", rank)
}
