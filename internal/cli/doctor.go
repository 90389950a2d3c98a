package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [FILTER]",
		Short: "Check the telemetry and the collector, with remedies",
		Long: "Doctor gives each sender's dialect, rate, lost reports, clock and unit, whatever is wrong with it and the remedy,\n" +
			"and what the collector has shed or folded. A filter selects senders, by node or by host address.\n\n" + filterHelp,
		Example: `  hopsight doctor
  hopsight doctor node leaf7 --since 1h
  hopsight doctor --read reports.pcap --json`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "doctor", func(d *query.Doctor) { render.Doctor(cmd.OutOrStdout(), d, wantsColour(cmd)) })
	}
	return cmd
}
