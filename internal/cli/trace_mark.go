package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/probe"
	"github.com/hopsight/hopsight/internal/query"
)

// journeyLag is about how long after a packet its journey is in history.
const journeyLag = 1500 * time.Millisecond

// markFlags are the part of trace that has the agents copy chosen traffic in full.
type markFlags struct {
	filter string
	length time.Duration
	dryRun bool
}

func addMarkFlags(cmd *cobra.Command) *markFlags {
	f := &markFlags{}
	flags := cmd.Flags()
	flags.StringVar(&f.filter, "mark", "", "first have the agents in --config copy every packet that matches `FILTER`, and then show those")
	durationFlag(flags, &f.length, "for", 30*time.Second, "with --mark: end the mark after `DURATION`, up to 10m")
	flags.BoolVar(&f.dryRun, "dry-run", false, "with --mark: say what the agents would be asked, and ask nothing")
	flags.Lookup("config").Usage = "with --read or --mark: take objectives, names and agents from the YAML `FILE`"
	return f
}

// connect opens the server or the capture. With --mark, it then marks and waits,
// and points the question at what was marked. It reports whether to ask.
func (f *markFlags) connect(a *asker, args []string) (bool, error) {
	cmd := a.cmd
	if !cmd.Flags().Changed("mark") {
		if f.dryRun || cmd.Flags().Changed("for") {
			return false, errors.New("--for and --dry-run go with --mark")
		}
		return true, a.connect(args)
	}
	if len(args) > 0 || a.from+a.to != "" || len(a.read) > 0 || a.configPath == "" {
		return false, errors.New("--mark takes the whole filter in quotes, needs --config to find the agents, and does not go with --read")
	}
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return false, err
	}
	mark, err := probe.NewMark(cfg, f.filter, f.length)
	if err != nil {
		return false, err
	}
	defer mark.Close()
	what := fmt.Sprintf("%s to copy all of %q for %s", model.Plural(len(mark.Nodes), "agent"), mark.Filter, f.length)
	if f.dryRun {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Dry run: this would ask %s.\n", what)
		return false, err
	}
	a.configPath = ""
	if err := a.connect([]string{mark.Filter}); err != nil {
		return false, err
	}
	// Nothing is marked for a collector that cannot be asked.
	if err := a.Ask(cmd.Context(), "journeys", url.Values{"since": {"1s"}, "limit": {"1"}}, new(query.Journeys)); err != nil {
		return false, err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	began := time.Now()
	if err := mark.Set(ctx); err != nil {
		return false, err
	}
	cmd.PrintErrf("hopsight: asked %s; Ctrl-C ends that early\n", what)
	select {
	case <-time.After(f.length):
	case <-ctx.Done():
		stop()
		if err := mark.Lift(context.WithoutCancel(ctx)); err != nil {
			a.warn("the mark stays until it runs out: " + err.Error())
		}
	}
	time.Sleep(journeyLag)
	for name, value := range map[string]string{"kept": model.Marked.String(), "since": fmt.Sprint(time.Since(began).Milliseconds(), "ms")} {
		if *a.params[name] == "" {
			*a.params[name] = value
		}
	}
	return true, nil
}
