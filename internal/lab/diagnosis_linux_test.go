package lab_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
)

var hostCounts = regexp.MustCompile(`sent (\S+) packets and received (\S+)`)

type diagnosis struct {
	Input     struct{ Records, Rejected uint64 }
	Incidents []model.Incident
}

func TestScenariosAreDiagnosedFromRealPackets(t *testing.T) {
	for _, want := range []struct {
		scenario, slo string
		cause         model.Cause
		// places are the right ones, as node>next.
		places []string
		// culprits are those that may come first, as src>dst.
		culprits []string
	}{
		{"intsight-latency", "h1-h10", "contention", []string{"s3>s4"}, []string{"h6>h9"}},
		{"intsight-bandwidth", "h1-h14", "contention", []string{"s3>s5"}, []string{"h6>h13", "h5>h9", "h2>h9"}},
		{"acl-drop", "db", "drop", []string{"leaf4>"}, nil},
		{"blackhole", "checkout", "blackhole", []string{"spine2>leaf3"}, nil},
		{"loop", "db", "loop", []string{"leaf4>", "spine1>"}, nil},
	} {
		t.Run(want.scenario, func(t *testing.T) {
			dir := t.TempDir()
			out, errs := hopsight(t, 0, "lab", "run", want.scenario, "--json", "--out", dir)
			got := decode[diagnosis](t, out)
			if got.Input.Records == 0 || got.Input.Rejected > 0 {
				t.Errorf("the input was %+v", got.Input)
			}
			counts := hostCounts.FindStringSubmatch(errs)
			if counts == nil {
				t.Fatalf("no packet counts in:\n%s", errs)
			}
			// Hosts that are short of CPU may fill the queue and never overflow it, and then no objective breaks.
			unharmed := want.scenario == "intsight-bandwidth" && counts[1] == counts[2]
			isRight := func(in model.Incident) bool {
				blames := len(in.Culprits) == 0 && want.culprits == nil ||
					len(in.Culprits) > 0 && slices.Contains(want.culprits, in.Culprits[0].SrcName+">"+in.Culprits[0].DstName)
				return in.Cause == want.cause && slices.Contains(want.places, in.At.Node+">"+in.At.Next) && blames &&
					(unharmed || slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return b.SLO == want.slo }))
			}
			// A busy machine can stall a queue, and that is then a true incident of its own.
			// It can also keep the hosts from sending enough to fill one, and then there is no contention to find.
			starved := want.cause == "contention" && strings.Contains(errs, "too busy to send") && counts[1] == counts[2]
			if found := slices.ContainsFunc(got.Incidents, isRight); !found && starved {
				t.Logf("the hosts were too slow to play the scenario:\n%s", errs)
			} else if !found {
				t.Errorf("no incident is the scenario's:\n%s%s", errs, out)
			}
			again, _ := hopsight(t, 1, "analyze", filepath.Join(dir, lab.ReportsFile), "--config", filepath.Join(dir, lab.ConfigFile), "--json")
			if again != out {
				t.Errorf("the run printed\n%s\nand analyze makes this of its capture:\n%s", out, again)
			}
		})
	}
}
