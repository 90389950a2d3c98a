// Command run scores the diagnosis on random scenarios.
//
//	go run ./internal/accuracy/run -n 100 -telemetry int-md -by plan -failures
//	go run ./internal/accuracy/run -seed 17 -telemetry int-md
//	go run ./internal/accuracy/run -published -n 500 -telemetry all
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/accuracy"
	"github.com/hopsight/hopsight/internal/sim"
)

var (
	from      = flag.Uint64("from", accuracy.TuningSeeds, "the first seed")
	count     = flag.Int("n", 100, "how many cases to run")
	published = flag.Bool("published", false, "use the seeds that are kept for the published score, and never for tuning")
	telemetry = flag.String("telemetry", "pathwise", "kinds of telemetry, with commas between, or all")
	plans     = flag.String("plan", "", fmt.Sprint("run only these plans, with commas between: ", accuracy.Plans()))
	by        = flag.String("by", "", "also split each score by plan or by tag")
	failures  = flag.Bool("failures", false, "list what went wrong, a line each")
	seed      = flag.Uint64("seed", 0, "show this one case: its scenario, truth and incidents")
	lost      = flag.Float64("lost", 0, "lose this percentage of the reports or copies in every case")
	sample    = flag.Int("sample", 0, "mirror one packet in this many")
	workers   = flag.Int("workers", runtime.GOMAXPROCS(0), "how many cases to run at once")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(2)
	}
}

func run() error {
	kinds, err := chooseKinds()
	if err != nil {
		return err
	}
	seeds, err := chooseSeeds()
	if err != nil {
		return err
	}
	conditions := accuracy.Conditions{ReportsLost: *lost / 100, Sample: *sample}
	var totals []accuracy.Row
	for _, kind := range kinds {
		if *seed != 0 {
			if err := accuracy.Explain(os.Stdout, conditions.Generate(*seed), kind); err != nil {
				return err
			}
			continue
		}
		outcomes, err := conditions.Suite(seeds, kind, *workers)
		if err != nil {
			return err
		}
		totals = append(totals, report(kind, outcomes))
	}
	if len(totals) > 0 {
		fmt.Print(accuracy.Table("Telemetry", totals))
	}
	for _, total := range totals {
		if total.Traps > 0 {
			fmt.Printf("%s: %s\n", total.Name, total.Trapped())
		}
	}
	return nil
}

func chooseKinds() ([]sim.Telemetry, error) {
	if *telemetry == "all" {
		return sim.Telemetries(), nil
	}
	var kinds []sim.Telemetry
	for name := range strings.SplitSeq(*telemetry, ",") {
		kind, err := sim.ParseTelemetry(name)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func chooseSeeds() ([]uint64, error) {
	wanted := accuracy.Plans()
	if *plans != "" {
		wanted = nil
		for name := range strings.SplitSeq(*plans, ",") {
			if !slices.Contains(accuracy.Plans(), accuracy.Plan(name)) {
				return nil, fmt.Errorf("%q is none of %v", name, accuracy.Plans())
			}
			wanted = append(wanted, accuracy.Plan(name))
		}
	}
	next := *from
	switch {
	case *by != "" && *by != "plan" && *by != "tag":
		return nil, errors.New("-by is plan or tag")
	case *published && *failures:
		return nil, errors.New("to read the failures of the published seeds is to tune on them: use other seeds")
	case *published:
		next = accuracy.PublishedSeeds
	}
	var seeds []uint64
	for ; len(seeds) < *count; next++ {
		if slices.Contains(wanted, accuracy.PlanOf(next)) {
			seeds = append(seeds, next)
		}
	}
	return seeds, nil
}

// report prints the details that were asked for, and returns the total.
func report(kind sim.Telemetry, outcomes []accuracy.Outcome) accuracy.Row {
	total := accuracy.Row{Name: string(kind)}
	var rows []accuracy.Row
	for _, o := range outcomes {
		total.Add(&o.Score)
		for _, name := range map[string][]string{"plan": {string(o.Plan)}, "tag": o.Tags}[*by] {
			i := slices.IndexFunc(rows, func(r accuracy.Row) bool { return r.Name == name })
			if i < 0 {
				i, rows = len(rows), append(rows, accuracy.Row{Name: name})
			}
			rows[i].Add(&o.Score)
		}
		for _, line := range o.Failures {
			if *failures {
				fmt.Printf("%s seed %d (%s): %s\n", kind, o.Seed, o.Plan, line)
			}
		}
	}
	if len(rows) > 0 {
		slices.SortFunc(rows, func(a, b accuracy.Row) int { return cmp.Compare(a.Name, b.Name) })
		fmt.Println("\n" + accuracy.Table(string(kind), rows))
	}
	return total
}
