package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newECMPCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ecmp [NODE] [FILTER]",
		Short: "Say whether nodes share their load evenly, and name the flows if not",
		Long: "Ecmp finds each node's links of equal cost from the paths seen, and compares their loads. If one is overloaded, it\n" +
			"says when, whether the hash or a few large flows did it, and whose traffic it is. NODE is short for --node.\n\n" + filterHelp,
		Example: `  hopsight ecmp
  hopsight ecmp leaf1 --since 1h
  hopsight ecmp leaf1 dst net 10.3.0.0/16 --read mirrors.pcap --config hopsight.yaml`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.param("node", "", "only the links of this `NODE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if node := a.params["node"]; *node == "" && len(args) > 0 && !filter.Begins(args[0]) {
			*node, args = args[0], args[1:]
		}
		return askAndShow(a, args, "ecmp", func(e *query.ECMP) { render.ECMP(cmd.OutOrStdout(), e, wantsColour(cmd)) })
	}
	return cmd
}
