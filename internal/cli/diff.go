package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [FILTER]",
		Short: "Compare the time after a change with the time before it",
		Long: "Diff compares the range from --since to --until with an earlier one: delay and loss under each objective, flows\n" +
			"that moved, links that changed, and new drops and incidents.\n\n" + filterHelp,
		Example: `  hopsight diff --since 02:00 --until 02:30
  hopsight diff --before 01:30..02:00 --since 02:05 --until 02:35
  hopsight diff --read reports.pcap --since +5s`,
	}
	a := newAsker(cmd)
	a.rangeFlags("15m")
	before := cmd.Flags().String("before", "", "the earlier range, as `TIME..TIME` (default as long as the later one, and just before it)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		since, until, ok := strings.Cut(*before, "..")
		if *before != "" && !ok {
			return errors.New("--before needs two times, as in 01:30..02:00")
		}
		if len(a.read) > 0 && *a.params["since"] == "" {
			return errors.New("say when the change was made, as in --since +5s or --since 02:00")
		}
		return askAndShow(a, args, "diff", func(d *query.Diff) { render.Diff(cmd.OutOrStdout(), d, wantsColour(cmd)) },
			"before_since", since, "before_until", until)
	}
	return cmd
}
