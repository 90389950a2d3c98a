package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
)

func newDecodeCommand() *cobra.Command {
	var configPath string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "decode INPUT...",
		Short: "Print each telemetry record as it was sent",
		Long: "Decode reads pcap or pcapng files (plain or compressed, - for standard input, several merged by time) or a\n" +
			"folder of IntSight logs, and prints every telemetry record: hops in travel order, values in the sender's own\n" +
			"units. A packet that is telemetry and cannot be read is printed with the reason. Totals go to standard error.",
		Example: `  hopsight decode reports.pcap
  hopsight decode reports.pcap --json | jq -c 'select(.drop) | [.reporter, .drop.reason]'
  tcpdump -U -w - udp port 32766 | hopsight decode -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("say what to read, as in: hopsight decode reports.pcap")
			}
			cfg, err := config.Load(configPath)
			if err != nil {
				return err
			}
			p := &recordPrinter{cmd: cmd, out: bufio.NewWriter(cmd.OutOrStdout()), asJSON: asJSON, warned: map[string]bool{}}
			read := p.decodeCaptures
			if slices.ContainsFunc(args, intsight.IsLogs) {
				read = p.decodeLogs
			}
			totals, err := read(args, cfg)
			if err = cmp.Or(err, p.out.Flush()); err != nil {
				return err
			}
			cmd.PrintErrln(describeDecoded(&totals))
			return nil
		},
	}
	cmd.Flags().StringVar(&configPath, "config", "", "read node names and profiles from the YAML `FILE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON for each record")
	return cmd
}

// recordPrinter writes records as they come.
type recordPrinter struct {
	cmd    *cobra.Command
	out    *bufio.Writer
	asJSON bool
	// warned keeps a sender's habit from being told once for each of its records.
	warned map[string]bool
	err    error
}

func (p *recordPrinter) print(r *decode.Record) {
	const maxWarnings = 100
	for _, text := range r.Warnings {
		if !p.warned[text] && len(p.warned) < maxWarnings {
			p.warned[text] = true
			p.warn(fmt.Sprintf("frame %d: %s", r.Frame, text))
		}
	}
	if p.asJSON {
		enc := json.NewEncoder(p.out)
		enc.SetEscapeHTML(false)
		p.err = cmp.Or(p.err, enc.Encode(r))
		return
	}
	for _, line := range r.Lines() {
		_, err := fmt.Fprintln(p.out, model.Printable(line))
		p.err = cmp.Or(p.err, err)
	}
}

// warn keeps a warning in its place among the records.
func (p *recordPrinter) warn(text string) {
	p.err = cmp.Or(p.err, p.out.Flush())
	warn(p.cmd, text)
}

func (p *recordPrinter) decodeCaptures(paths []string, cfg *config.Config) (decode.Totals, error) {
	in, err := source.Open(paths, p.cmd.InOrStdin(), p.warn)
	if err != nil {
		return decode.Totals{}, err
	}
	defer func() { _ = in.Close() }() // it was only read
	d := decode.New(cfg, decode.Discard{})
	d.Watch(p.print)
	live := slices.Contains(paths, "-")
	for p.err == nil && p.cmd.Context().Err() == nil {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return d.Totals(), err
		}
		if d.Frame(frame); live {
			p.err = cmp.Or(p.err, p.out.Flush())
		}
	}
	d.Flush()
	return d.Totals(), p.err
}

func (p *recordPrinter) decodeLogs(paths []string, cfg *config.Config) (totals decode.Totals, err error) {
	if len(paths) > 1 {
		return totals, errors.New("a folder of IntSight logs must be the only input")
	}
	logs, err := intsight.OpenLogs(paths[0], p.warn)
	if err != nil {
		return totals, err
	}
	if len(cfg.Nodes) == 0 {
		cfg = logs.Config()
	}
	for report := logs.Peek(); report != nil && p.err == nil; report = logs.Peek() {
		row, err := logs.Next()
		if err != nil {
			return totals, err
		}
		totals.Records++
		rec := decode.LoggedRecord(report, row, cfg)
		rec.Frame = totals.Records
		p.print(rec)
	}
	totals.Packets, totals.Rejected = logs.Reports()
	return totals, p.err
}

// describeDecoded accounts for the input in one line.
func describeDecoded(t *decode.Totals) string {
	text := model.Plural(t.Packets, "packet") + ": " + model.Plural(t.Records, "record")
	if t.Records+t.Rejected == 0 {
		text = model.Plural(t.Packets, "packet") + ": no telemetry"
	}
	if t.Rejected > 0 {
		text += ", " + model.FormatCount(t.Rejected) + " rejected"
	}
	if t.RecordsLost > 0 {
		text += ", " + model.FormatCount(t.RecordsLost) + " more lost on the way here"
	}
	var others []string
	byCount := func(a, b string) int { return cmp.Or(cmp.Compare(t.Other[b], t.Other[a]), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(t.Other), byCount) {
		others = append(others, model.FormatCount(t.Other[name])+" "+name)
	}
	if len(others) > 0 {
		text += "; other packets: " + strings.Join(others, ", ")
	}
	return text
}
