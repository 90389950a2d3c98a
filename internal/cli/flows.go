package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newFlowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "flows [FILTER]",
		Short:      "List flows, and say whether the network hurt them",
		SuggestFor: []string{"check", "top"},
		Long: "Flows answers \"is it the network?\" for the traffic that matches: its delay, loss and paths, the incidents that\n" +
			"touched it, and what the telemetry did not observe. A dash in the table is something that was not measured.\n\n" + filterHelp,
		Example: `  hopsight flows host 10.1.2.3 and host 10.3.0.1 --since 02:10 --until 02:20
  hopsight flows --from web-12 --to db-3
  hopsight flows --node spine2 --port 48 --by service --since 1h
  hopsight flows --read reports.pcap --sort delay 'tcp port 443'`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(20)
	a.param("by", "connection", "count as one flow each `KIND`: connection, service or hosts")
	a.param("sort", "bytes", "list first by `ORDER`: bytes, packets, loss or delay")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "flows", func(f *query.Flows) { render.Flows(cmd.OutOrStdout(), f, wantsColour(cmd)) })
	}
	return cmd
}
