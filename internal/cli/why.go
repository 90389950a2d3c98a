package cli

import (
	"errors"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/evidence"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/render"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "why ID [FILTER]",
		Short:      "Explain one incident, and export its evidence",
		SuggestFor: []string{"export", "explain", "show"},
		Long: "Why gives an incident's place, culprits, victims and bystanders, and each step of the reasoning.\n" +
			"With --export it also writes a folder of evidence for a post-mortem or a vendor. The range and the filter\n" +
			"narrow what is exported; the incident itself is always given whole.\n\n" + filterHelp,
		Example: `  hopsight why 41
  hopsight why 41 --export incident-41
  hopsight why 1 --read reports.pcap --config hopsight.yaml --json`,
	}
	a := newAsker(cmd)
	a.param("since", "", "export from `TIME` (default a little before the incident)")
	a.param("until", "", "export up to `TIME` (default a little after it)")
	dir := cmd.Flags().String("export", "", "write the evidence to `DIR`, which must be new or empty")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || strings.Trim(args[0], ". ") == "" {
			return errors.New("say which incident, as in: hopsight why 41; hopsight incidents lists them")
		}
		if err := a.connect(args[1:]); err != nil {
			return err
		}
		var in model.Incident
		if err := a.Ask(cmd.Context(), "incidents/{id}", url.Values{"id": args[:1]}, &in); err != nil {
			return err
		}
		if *dir != "" {
			files, err := evidence.Write(cmd.Context(), a, a.values("id", in.ID), *dir)
			if err != nil {
				return err
			}
			cmd.PrintErrln("Wrote", strings.Join(files, ", "), "in", model.Printable(*dir))
		} else if len(a.values()) > 0 {
			// They change nothing here, but a mistake in them is still a mistake.
			if err := a.Ask(cmd.Context(), "incidents/{id}/timeline", a.values("id", in.ID, "points", "1"), &struct{}{}); err != nil {
				return err
			}
		}
		if a.asJSON {
			return writeJSON(cmd, &in)
		}
		render.Incident(cmd.OutOrStdout(), &in, wantsColour(cmd))
		return nil
	}
	return cmd
}
