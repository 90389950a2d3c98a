package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newTraceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace [FILTER]",
		Short: "Follow packets hop by hop",
		Long: "Trace shows the newest kept packets that match, with each hop's ports, delay and queue, and how the packet ended.\n" +
			"Where the telemetry counts packets instead of reporting each, it shows the paths and their totals.\n\n" + filterHelp,
		Example: `  hopsight trace host 10.1.2.3 and tcp port 5432 --limit 1
  hopsight trace --verdict dropped --since 1h
  hopsight trace --read reports.pcap node spine2
  hopsight trace --kept protocol --limit 1000 --pcap headers.pcap
  hopsight trace --mark 'dst host 10.3.0.1 and tcp port 443' --for 30s --config hopsight.yaml`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(5)
	a.param("verdict", "", "only packets with this `END`: delivered, dropped, looped or unknown")
	a.param("kept", "", "only packets kept for this `REASON`: example, abnormal, marked or protocol")
	pcap := cmd.Flags().String("pcap", "", "also write the headers of the mirrored packets listed to a new `FILE`")
	mark := addMarkFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if ask, err := mark.connect(a, args); !ask || err != nil {
			return err
		}
		var trace struct {
			query.Journeys
			Paths []query.PathSeries `json:"paths,omitempty"`
		}
		params := a.values()
		if err := a.Ask(cmd.Context(), "journeys", params, &trace.Journeys); err != nil {
			return err
		}
		if *pcap != "" {
			if err := exportHeaders(cmd, *pcap, &trace.Journeys); err != nil {
				return err
			}
		}
		var totals query.FlowSeries
		if len(trace.Journeys.Journeys) == 0 && !params.Has("verdict") && !params.Has("kept") {
			params.Del("limit")
			params.Set("points", "1")
			if err := a.Ask(cmd.Context(), "flows/series", params, &totals); err != nil {
				return err
			}
		}
		switch trace.Paths = totals.Paths; {
		case a.asJSON:
			return writeJSON(cmd, &trace)
		case len(totals.Paths) > 0:
			render.Paths(cmd.OutOrStdout(), &totals, wantsColour(cmd))
		default:
			render.Trace(cmd.OutOrStdout(), &trace.Journeys, wantsColour(cmd))
		}
		return nil
	}
	return cmd
}
