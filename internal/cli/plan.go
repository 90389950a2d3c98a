package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/plan"
	"github.com/hopsight/hopsight/internal/repetita"
	"github.com/hopsight/hopsight/internal/units"
)

func newPlanCommand() *cobra.Command {
	var topology, demands, share string
	var asJSON bool
	options := plan.Defaults()
	cmd := &cobra.Command{
		Use:   "plan --topology FILE --demands FILE",
		Short: "Estimate what monitoring a network would cost",
		Long: `Estimate reports and bytes a second, header size and memory per node, for
mirroring, INT-MD, SwitchPointer, IntSight and hopsight's path-wise telemetry.
The files are in the REPETITA format.`,
		Example: `  hopsight plan --topology Bellcanada.graph --demands Bellcanada.0000.demands`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if topology == "" || demands == "" {
				return errors.New("plan needs both --topology FILE (a REPETITA .graph) and --demands FILE (its .demands)")
			}
			if options.PacketBytes < 20 || options.PacketBytes > 65535 {
				return fmt.Errorf("--packet-bytes is %d: it must be from 20 to 65535", options.PacketBytes)
			}
			if options.ObjectiveShare, err = units.ParseShare(share); err != nil {
				return fmt.Errorf("--objective-share: %w", err)
			}
			graph, err := repetita.LoadGraph(topology)
			if err != nil {
				return err
			}
			traffic, err := repetita.LoadDemands(demands, graph)
			if err != nil {
				return err
			}
			p := plan.Estimate(graph, traffic, options)
			if p.PacketsPerS == 0 {
				warn(cmd, demands+" holds no traffic")
			}
			if asJSON {
				return writeJSON(cmd, p)
			}
			return writePlan(cmd.OutOrStdout(), p, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&topology, "topology", "", "the network: a REPETITA .graph `FILE`")
	flags.StringVar(&demands, "demands", "", "its traffic: a REPETITA .demands `FILE`")
	flags.IntVar(&options.PacketBytes, "packet-bytes", options.PacketBytes, "take the mean packet to be `N` bytes long")
	flags.StringVar(&share, "objective-share", model.FormatShare(options.ObjectiveShare), "the `SHARE` of flows that are under an objective")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func writePlan(out io.Writer, p *plan.Plan, o plan.Options) error {
	count := func(v float64) string { return model.FormatCount(uint64(v)) }
	var text strings.Builder
	fmt.Fprintf(&text, "%s, %s (each direction), %s, %s packets a second\n\n",
		model.Plural(p.Nodes, "node"), model.Plural(p.Links, "link"), model.Plural(uint64(p.Flows), "flow"), count(p.PacketsPerS))
	text.WriteString("\tmirroring\tINT-MD\tSwitchPointer\tIntSight\thopsight\n")
	for _, row := range []struct {
		name   string
		f      plan.Figures
		format func(float64) string
	}{
		{"reports/s in trouble", p.ReportsPerS, count},
		{"bytes/s in trouble", p.BytesPerS, model.FormatBytes},
		{"reports/s when idle", p.IdleReportsPerS, count},
		{"bytes/s when idle", p.IdleBytesPerS, model.FormatBytes},
		{"header, longest path", p.HeaderBytes, model.FormatBytes},
		{"memory, busiest node", p.MemoryBytes, model.FormatBytes},
		{"memory, 512 flows a pair", p.ProvisionedMemoryBytes, model.FormatBytes},
	} {
		text.WriteString(row.name)
		for _, v := range []float64{row.f.Mirroring, row.f.INTMD, row.f.SwitchPointer, row.f.IntSight, row.f.Hopsight} {
			text.WriteString("\t" + row.format(v))
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "\nThese are a model's figures, for %d-byte packets and %s of flows under an objective.\n"+
		"Trouble is one second of contention at one node, as a mean over nodes.\n"+
		"hopsight's reports are records, many to a datagram.\n", o.PacketBytes, model.FormatShare(o.ObjectiveShare))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}
