package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newPausesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pauses [FILTER]",
		Short: "Show PFC pauses and RoCE NACKs by port",
		Long: "Pauses counts the pause frames and RoCEv2 NACKs that switches mirrored, by where they were first seen. A pause\n" +
			"frame has no IP addresses, so a filter on hosts or ports leaves only the NACKs.\n\n" + filterHelp,
		Example: `  hopsight pauses --since 1h
  hopsight pauses --node leaf3 --read mirrors.pcap --config hopsight.yaml`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(query.DefaultLimit)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "pauses", func(p *query.Pauses) { render.Pauses(cmd.OutOrStdout(), p, wantsColour(cmd)) })
	}
	return cmd
}
