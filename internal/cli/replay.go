package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/replay"
)

func newReplayCommand() *cobra.Command {
	var to string
	var asJSON bool
	var o replay.Options
	cmd := &cobra.Command{
		Use:   "replay FILE... --to ADDR",
		Short: "Send the reports in a capture to a collector",
		Long: "Replay sends the UDP payload of each telemetry report, at the capture's own pace unless told otherwise.\n" +
			"It sends nothing else, and says what it skipped. To a 127.x address, each sender gets a source address of its own.",
		Example: `  hopsight replay run/reports.pcap --to 127.0.0.1:32766
  hopsight replay run/reports.pcap --to 127.0.0.1:32766 --rate 50000`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !(o.Speed > 0) || cmd.Flags().Changed("rate") && !(o.Rate > 0) {
				return errors.New("--speed and --rate must be more than 0")
			}
			if o.To, err = resolveCollector(to); err != nil {
				return err
			}
			o.Warn = func(text string) { warn(cmd, text) }
			frames, err := source.Open(args, cmd.InOrStdin(), o.Warn)
			if err != nil {
				return err
			}
			defer frames.Close()
			result, err := replay.Run(cmd.Context(), frames, o)
			switch {
			case errors.Is(err, context.Canceled):
				o.Warn("stopped before the end of the capture")
			case err != nil:
				return err
			case result.Sent == 0:
				return fmt.Errorf("%s: no UDP reports to send: %s", strings.Join(args, ", "), cmp.Or(skippedText(result), "it is empty"))
			}
			if asJSON {
				return writeJSON(cmd, result)
			}
			return printReplay(cmd, result, o.To)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "send to the collector at `ADDR` (HOST:PORT)")
	cmd.Flags().Float64Var(&o.Speed, "speed", 1, "go `N` times as fast as the capture; inf does not wait at all")
	cmd.Flags().Float64Var(&o.Rate, "rate", 0, "send `N` datagrams a second, whatever their times")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	cmd.MarkFlagsMutuallyExclusive("speed", "rate")
	return cmd
}

func resolveCollector(to string) (netip.AddrPort, error) {
	if to == "" {
		return netip.AddrPort{}, errors.New("say where to send, as in: --to 127.0.0.1:32766")
	}
	addr, err := net.ResolveUDPAddr("udp", to)
	switch {
	case err != nil:
		return netip.AddrPort{}, fmt.Errorf("--to: %w", err)
	case addr.Port == 0:
		return netip.AddrPort{}, fmt.Errorf("--to: %q has no port", to)
	case addr.IP == nil || addr.IP.IsUnspecified(): // the address that serve says it listens on
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), addr.AddrPort().Port()), nil
}

func skippedText(r replay.Result) string {
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(r.Skipped)) {
		parts = append(parts, fmt.Sprintf("%s (%s)", model.Plural(r.Skipped[what], "packet"), what))
	}
	if parts == nil {
		return ""
	}
	return "skipped " + strings.Join(parts, ", ")
}

func printReplay(cmd *cobra.Command, r replay.Result, to netip.AddrPort) error {
	text := fmt.Sprintf("Sent %s (%s) from %s to %s in %s", model.Plural(r.Sent, "datagram"), model.FormatBytes(float64(r.Bytes)),
		model.Plural(r.Senders, "sender"), to, model.FormatDuration(r.Took))
	if skipped := skippedText(r); skipped != "" {
		text += "; " + skipped
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text+".")
	return err
}
