package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newLoopsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "loops [FILTER]",
		Short: "Say whether packets are looping, and whether they still are",
		Long: "Loops lists each loop with its nodes, its flows and when it was last seen. A loop shows only while traffic enters\n" +
			"it; probe loop sends some.\n\n" + filterHelp,
		Example: `  hopsight loops --since 1h
  hopsight loops --read reports.pcap dst net 10.44.0.0/16`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(20)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "loops", func(l *query.Loops) { render.Loops(cmd.OutOrStdout(), l, wantsColour(cmd)) })
	}
	return cmd
}
