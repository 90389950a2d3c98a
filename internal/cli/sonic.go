package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/sonic"
	"github.com/hopsight/hopsight/internal/textfile"
)

func newSonicCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sonic",
		Short: "Check and plan DTel and Everflow in a SONiC config_db.json",
		Example: `  hopsight sonic check config_db.json
  hopsight sonic plan config_db.json --watch 'tcp port 5432' --collector 10.0.0.50`,
	}
	cmd.AddCommand(newSonicCheckCommand(), newSonicPlanCommand())
	return cmd
}

// sonicTargetFlags adds --release and --chip, and returns their reader.
func sonicTargetFlags(cmd *cobra.Command) func() (sonic.Target, error) {
	release := cmd.Flags().String("release", "", "the SONiC `RELEASE`, such as 202405 or master (default: from the file)")
	chip := cmd.Flags().String("chip", "", fmt.Sprintf("the `CHIP`, one of %v (default: from the file)", sonic.Chips))
	return func() (t sonic.Target, err error) {
		if t.Release, err = sonic.ParseRelease(*release); err != nil {
			return t, fmt.Errorf("--release: %w", err)
		}
		if t.Chip, err = sonic.ParseChip(*chip); err != nil {
			return t, fmt.Errorf("--chip: %w", err)
		}
		return t, nil
	}
}

func loadConfigDB(cmd *cobra.Command, path string) (*configdb.DB, error) {
	if path != "-" {
		return configdb.Load(path)
	}
	data, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), configdb.MaxSize+1))
	if err == nil && len(data) > configdb.MaxSize {
		err = fmt.Errorf("larger than the limit of %s", model.FormatBytes(configdb.MaxSize))
	}
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return configdb.Parse("standard input", data)
}

func newSonicCheckCommand() *cobra.Command {
	var asJSON bool
	var patch string
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Find the DTel and Everflow entries that will not do what they say",
		Long: `Check config_db.json files, nested or flat; - is standard input. Each finding
gives the entry, what the switch will really do, and the fix. Several files are
taken as one network, whose switch ids must differ.

Exit code: 0 with no findings, 1 with some, 2 for unreadable input.`,
		Example: `  hopsight sonic check config_db.json
  hopsight sonic check config_db.json --patch apply.json --release 202405 --chip tofino`,
	}
	readTarget := sonicTargetFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&patch, "patch", "", "check what this JSON patch `FILE` would make of the switch's")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := readTarget()
		if err != nil {
			return err
		}
		dbs, err := loadSwitches(cmd, args, patch)
		if err != nil {
			return err
		}
		report := sonic.Check(target, dbs...)
		if asJSON {
			err = writeJSON(cmd, report)
		} else {
			_, err = io.WriteString(cmd.OutOrStdout(), sonicReportText(report))
		}
		if err == nil && len(report.Findings) > 0 {
			return exitBroken
		}
		return err
	}
	return cmd
}

func loadSwitches(cmd *cobra.Command, paths []string, patch string) ([]*configdb.DB, error) {
	if len(paths) == 0 {
		return nil, errors.New("sonic check needs a FILE: a switch's config_db.json")
	}
	dbs := make([]*configdb.DB, len(paths))
	for i, path := range paths {
		db, err := loadConfigDB(cmd, path)
		if err != nil {
			return nil, err
		}
		if db.Partial {
			warn(cmd, db.File+" is a patch, so what it refers to is not checked: give the switch's file, and this one with --patch")
		}
		if patch != "" {
			data, err := textfile.ReadFile(patch, configdb.MaxSize)
			if err != nil {
				return nil, err
			}
			if db, err = db.Patched(patch, data); err != nil {
				return nil, err
			}
		}
		dbs[i] = db
	}
	return dbs, nil
}

func sonicReportText(r sonic.Report) string {
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(model.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	for _, list := range [][]sonic.Finding{r.Findings, r.Notes} {
		for _, f := range list {
			place := f.File
			if f.Line > 0 {
				place += fmt.Sprintf(" line %d", f.Line)
			}
			line("%s: %s (%s)", f.Severity, f.Key, place)
			line("  %s", f.Message)
			line("  fix: %s", f.Fix)
			line("")
		}
	}
	for _, f := range r.Files {
		if f.Entries == 0 {
			line("%s: no DTel or Everflow entries to check.", f.File)
		} else {
			line("%s: DTel and Everflow entries checked: %d, for %s.", f.File, f.Entries, sonicTargetText(f.Target))
		}
	}
	line("%s, %s.", model.Plural(len(r.Findings), "finding"), model.Plural(len(r.Notes), "note"))
	return text.String()
}

func sonicTargetText(t sonic.Target) string {
	release, chip := "release "+t.Release.String(), string(t.Chip)
	if t.Release == 0 {
		release = "a recent release (--release says which)"
	}
	if chip == "" {
		chip = "an unknown chip (--chip says which)"
	}
	return release + " on " + chip
}
