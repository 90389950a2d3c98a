package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newECMPCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ecmp NODE [FILTER]",
		Short: "Say whether a node shares its load evenly, and name the flows if not",
		Long: "Ecmp finds the node's links of equal cost from the paths seen, and compares their loads. If one is overloaded, it\n" +
			"says when, whether the hash or a few large flows did it, and whose traffic it is.\n\n" + filterHelp,
		Example: `  hopsight ecmp leaf1 --since 1h
  hopsight ecmp leaf1 dst net 10.3.0.0/16 --read mirrors.pcap --config hopsight.yaml`,
		Args: cobra.MinimumNArgs(1),
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args[1:], "ecmp", func(e *query.ECMP) { render.ECMP(cmd.OutOrStdout(), e, wantsColour(cmd)) }, "node", args[0])
	}
	return cmd
}
