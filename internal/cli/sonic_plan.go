package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/sonic"
	"github.com/hopsight/hopsight/internal/textfile"
	"github.com/hopsight/hopsight/internal/units"
)

// sonicPlanFlags holds the flags that need reading before they are options.
type sonicPlanFlags struct {
	sonic.Options
	config, collector, source, rate, sample, out string
	modes, watch                                 []string
	force, asJSON                                bool
}

func newSonicPlanCommand() *cobra.Command {
	f := sonicPlanFlags{Options: sonic.Defaults()}
	cmd := &cobra.Command{
		Use:   "plan FILE --collector ADDR",
		Short: "Write a patch that turns telemetry on, and its undo",
		Long: `Read a switch's config_db.json and write three files: apply.json and undo.json,
which are JSON patches, and planned.json, the whole configuration once patched.
Nothing is applied. Without --watch, the traffic of the objectives in --config
is watched.`,
		Example: `  hopsight sonic plan config_db.json --watch 'tcp port 5432' --collector 10.0.0.50
  hopsight sonic plan config_db.json --config hopsight.yaml --collector 10.0.0.50 --mode postcard,drop,queue`,
	}
	readTarget := sonicTargetFlags(cmd)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.config, "config", "", "read objectives, names and the switch's id from the YAML `FILE`")
	flags.StringSliceVar(&f.modes, "mode", []string{string(sonic.Everflow)}, "everflow, or DTel `MODES` from int-endpoint, int-transit, postcard, drop and queue")
	flags.StringVar(&f.collector, "collector", "", "the collector's `ADDR`; for DTel it may have a port (default 32766)")
	flags.StringVar(&f.source, "source", "", "the `ADDR` that the switch sends from (default: its loopback)")
	flags.StringArrayVar(&f.watch, "watch", nil, "the traffic to watch, as a `FILTER`; may be repeated")
	flags.BoolVar(&f.IPv6, "ipv6", false, "watch IPv6 too, where a filter has no address")
	flags.StringSliceVar(&f.Ports, "ports", nil, "everflow, queue: the `PORTS` to watch (default: all)")
	flags.StringVar(&f.rate, "bandwidth", units.ExactRate(f.Rate), "everflow: the most that may be copied, as a `RATE`")
	flags.StringSliceVar(&f.Also, "also", nil, "everflow: mirror these `KINDS` too, whoever sends them: handshakes, bgp, pfc")
	flags.StringVar(&f.DebugDSCP, "debug-dscp", "", "everflow: mirror packets with this DSCP `VALUE`, or VALUE/MASK, too")
	flags.Uint32Var(&f.SwitchID, "switch-id", 0, "DTel: the switch's `ID` (default: the one it has, or its node's in --config)")
	flags.StringSliceVar(&f.SinkPorts, "sink-ports", nil, "int-endpoint: the `PORTS` where INT ends (default: those that face no switch)")
	flags.StringVar(&f.sample, "sample", "100%", "int-endpoint, postcard: the `SHARE` of watched traffic to report on")
	flags.Uint8Var(&f.Queue, "queue", 0, "queue: watch queue `N` of each port")
	durationFlag(flags, &f.QueueLatency, "queue-latency", f.QueueLatency, "queue: report packets that wait longer than `DURATION`")
	flags.BoolVar(&f.Replace, "replace", false, "DTel: change settings and events that are already set otherwise")
	flags.StringVar(&f.out, "out", ".", "write into `DIR`, which is made if need be")
	flags.BoolVar(&f.force, "force", false, "overwrite the files of an earlier plan")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) != 1 {
			return errors.New("sonic plan needs one FILE: the switch's config_db.json")
		}
		if f.Target, err = readTarget(); err != nil {
			return err
		}
		if err := f.readModes(cmd); err != nil {
			return err
		}
		if err := f.readValues(); err != nil {
			return err
		}
		db, err := loadConfigDB(cmd, args[0])
		if err != nil {
			return err
		}
		if err := f.readConfig(db); err != nil {
			return err
		}
		plan, err := sonic.NewPlan(db, f.Options)
		if err != nil {
			return err
		}
		return f.write(cmd, plan)
	}
	return cmd
}

// sonicFlagModes gives the modes in which a flag means something.
var sonicFlagModes = []struct{ flags, modes string }{
	{"bandwidth also debug-dscp", "everflow"},
	{"ports", "everflow queue"},
	{"watch ipv6", "everflow int-endpoint postcard drop"},
	{"switch-id replace", "int-endpoint int-transit postcard drop queue"},
	{"sink-ports", "int-endpoint"},
	{"sample", "int-endpoint postcard"},
	{"queue queue-latency", "queue"},
}

// readModes refuses a flag that would do nothing, such as a rate limit on DTel.
func (f *sonicPlanFlags) readModes(cmd *cobra.Command) error {
	f.Modes = nil
	for _, text := range f.modes {
		mode := sonic.Mode(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains(sonic.Modes, mode) {
			return fmt.Errorf("--mode: %q is none of %v", text, sonic.Modes)
		}
		f.Modes = append(f.Modes, mode)
	}
	for _, group := range sonicFlagModes {
		modes := strings.Fields(group.modes)
		used := slices.ContainsFunc(f.Modes, func(m sonic.Mode) bool { return slices.Contains(modes, string(m)) })
		for flag := range strings.FieldsSeq(group.flags) {
			if !used && cmd.Flags().Changed(flag) {
				return fmt.Errorf("--%s applies only to --mode %s", flag, strings.Join(modes, " or "))
			}
		}
	}
	return nil
}

func (f *sonicPlanFlags) readValues() (err error) {
	if a, err := netip.ParseAddr(f.collector); err == nil {
		f.Collector = netip.AddrPortFrom(a, 0)
	} else if f.Collector, err = netip.ParseAddrPort(f.collector); err != nil && f.collector != "" {
		return fmt.Errorf("--collector: %q is not an IP address, with or without a port", f.collector)
	}
	if f.Source, err = netip.ParseAddr(f.source); err != nil && f.source != "" {
		return fmt.Errorf("--source: %q is not an IP address", f.source)
	}
	if f.Rate, err = units.ParseRate(f.rate); err != nil {
		return fmt.Errorf("--bandwidth: %w", err)
	}
	share, err := units.ParseShare(f.sample)
	if err != nil {
		return fmt.Errorf("--sample: %w", err)
	}
	if f.SamplePercent = uint8(math.Round(share * 100)); math.Abs(share*100-float64(f.SamplePercent)) > 1e-6 {
		return fmt.Errorf("--sample: the switch takes only a whole percentage, not %s", f.sample)
	}
	return nil
}

// readConfig settles what to watch, and takes the switch's id from its node.
func (f *sonicPlanFlags) readConfig(db *configdb.DB) error {
	cfg, err := config.Load(f.config)
	if err != nil {
		return err
	}
	for _, text := range f.watch {
		if strings.TrimSpace(text) == "" {
			return errors.New("--watch is empty: to watch everything, say 'net 0.0.0.0/0'")
		}
		expr, err := filter.Parse(text, cfg)
		if err != nil {
			return fmt.Errorf("--watch: %w", err)
		}
		matches, err := sonic.Matches(expr)
		if err != nil {
			return fmt.Errorf("--watch %q: %w", text, err)
		}
		f.Watch = append(f.Watch, matches...)
	}
	if len(f.watch) == 0 {
		for _, o := range cfg.Objectives {
			f.Watch = append(f.Watch, o.Match)
		}
	}
	for _, node := range cfg.Nodes {
		same := node.Name != "" && strings.EqualFold(node.Name, db.Metadata("hostname")) || node.Address.IsValid() && node.Address == db.Address()
		if id, ok := node.ID.ID(); ok && same && f.SwitchID == 0 && id <= math.MaxUint32 {
			f.SwitchID = uint32(id)
		}
	}
	return nil
}

func (f *sonicPlanFlags) write(cmd *cobra.Command, plan *sonic.Plan) error {
	if len(plan.Apply) == 0 && f.asJSON {
		return writePlanJSON(cmd, plan)
	} else if len(plan.Apply) == 0 {
		_, err := io.WriteString(cmd.OutOrStdout(), "The switch already has this plan. Nothing was written.\n")
		return err
	}
	apply, undo, planned := filepath.Join(f.out, "apply.json"), filepath.Join(f.out, "undo.json"), filepath.Join(f.out, "planned.json")
	for _, path := range []string{apply, undo, planned} {
		if _, err := os.Lstat(path); err == nil && !f.force {
			return fmt.Errorf("%s exists, and may belong to a plan that is applied: give another --out, or --force", path)
		}
	}
	if err := os.MkdirAll(f.out, 0o750); err != nil {
		return textfile.PathError(f.out, err)
	}
	// The undo goes first, so that no patch is ever left without one.
	if err := writeIndented(undo, plan.Undo); err != nil {
		return err
	}
	if err := errors.Join(writeIndented(planned, plan.Result), writeIndented(apply, plan.Apply)); err != nil {
		return err
	}
	if f.asJSON {
		return writePlanJSON(cmd, plan, apply, undo, planned)
	}
	lines := []string{
		fmt.Sprintf("Wrote %s and %s: %s. Nothing was applied.", apply, undo, strings.Join(plan.Summary, ", ")),
		fmt.Sprintf("%s is the whole result, for %s.", planned, sonicTargetText(plan.Target)),
	}
	for _, line := range append(lines, plan.Remarks...) {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), model.Printable(line)); err != nil {
			return err
		}
	}
	for _, found := range plan.Existing {
		warn(cmd, fmt.Sprintf("existing %s: %s", found.Key, found.Message))
	}
	return nil
}

// writePlanJSON gives what is wrong already as findings, in the shape of sonic check.
func writePlanJSON(cmd *cobra.Command, plan *sonic.Plan, files ...string) error {
	return writeJSON(cmd, map[string]any{"files": list(files), "summary": list(plan.Summary), "remarks": list(plan.Remarks), "findings": list(plan.Existing)})
}

// writeIndented keeps the file private, as a switch's configuration holds secrets.
func writeIndented(path string, v any) error {
	data, err := json.MarshalIndent(v, "", "    ")
	if err == nil {
		err = os.WriteFile(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return textfile.PathError(path, err)
	}
	return nil
}
