package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/bmv2"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/p4"
)

func newP4Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "p4",
		Short: "Measure real packets on a P4 switch",
		Long: "The agent's data plane also comes as a P4 program for the Portable Switch Architecture. These commands write out\n" +
			"its source, give a switch its table entries, and turn what the switch counts into reports.",
		Example: `  hopsight p4 source p4
  hopsight p4 entries --config hopsight.yaml --node leaf1 --load 127.0.0.1:9090
  sudo hopsight p4 export --config hopsight.yaml --node leaf1 --interface cpu0`,
	}
	cmd.AddCommand(newP4SourceCommand(), newP4EntriesCommand(), newP4ExportCommand())
	return cmd
}

func newP4SourceCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "source DIR",
		Short:   "Write the P4 program into a folder",
		Example: `  hopsight p4 source p4`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one folder, as in: hopsight p4 source p4")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := bmv2.WriteSources(args[0]); err != nil {
				return err
			}
			cmd.PrintErrf("Wrote the program. To compile it: %s %s -o hopsight.json\n", bmv2.Compiler, shellWord(filepath.Join(args[0], p4.Main)))
			return nil
		},
	}
}

// switchFlags picks a switch from a config.
type switchFlags struct{ config, node, collector string }

func (f *switchFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "read the nodes, watch list and objectives from the YAML `FILE`")
	cmd.Flags().StringVar(&f.node, "node", "", "the switch: a `NODE` in the config, by name or id (default: the only one)")
	cmd.Flags().StringVar(&f.collector, "collector", "", "reports go to `ADDR`, or are shared between several with commas, whatever the config says")
}

func (f *switchFlags) load() (*config.Config, error) {
	if f.config == "" {
		return nil, errors.New(`a switch needs --config, a file with an "agent" section`)
	}
	cfg, err := config.Load(f.config)
	if err == nil && f.collector != "" {
		cfg.Agent.Collector = f.collector
	}
	return cfg, err
}

type p4EntriesFlags struct {
	switchFlags
	links          psa.Links
	address        string
	json, noRoutes bool
}

func newP4EntriesCommand() *cobra.Command {
	var f p4EntriesFlags
	cmd := &cobra.Command{
		Use:   "entries",
		Short: "Print a switch's table entries, or load them",
		Long: "Entries works out what one switch of the config's \"agent\" section needs: its settings, ports, sinks, watch list and\n" +
			"queues, and the routes that follow from the ports' neighbours. It prints them as input for bmv2's command line.",
		Example: `  hopsight p4 entries --config hopsight.yaml --node leaf1 > leaf1.txt
  hopsight p4 entries --config hopsight.yaml --node leaf1 --mtu 9000 --load 127.0.0.1:9090`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.address, "load", "", "write them to the psa_switch whose Thrift port is at `ADDR`")
	flags.Uint16Var(&f.links.MTU, "mtu", psa.DefaultMTU, "tag only what then fits `N` bytes, the MTU of the links inside the domain")
	flags.Uint16Var(&f.links.Frame, "frame-bytes", psa.DefaultFrame, "count queues, which bmv2 keeps in packets, in frames of `N` bytes")
	flags.BoolVar(&f.links.TagOptions, "tag-options", false, "tag IPv4 packets with options too, if no Linux agent is a sink")
	flags.BoolVar(&f.noRoutes, "no-routes", false, "leave the forwarding tables alone, as for a program of your own")
	flags.BoolVar(&f.json, "json", false, "print JSON, for a controller of your own")
	cmd.MarkFlagsMutuallyExclusive("load", "json")
	return cmd
}

func (f *p4EntriesFlags) run(cmd *cobra.Command) error {
	const leastMTU, leastFrame = 68, 60
	if f.links.MTU < leastMTU || f.links.Frame < leastFrame {
		return fmt.Errorf("--mtu is at least %d, and --frame-bytes at least %d", leastMTU, leastFrame)
	}
	cfg, err := f.load()
	if err != nil {
		return err
	}
	node, err := psa.NewNode(cfg, f.node)
	if err != nil {
		return err
	}
	setup, err := node.Setup(f.links)
	if err != nil {
		return err
	}
	if !f.noRoutes {
		forwarding, unreached := node.Forwarding()
		setup.Tables = forwarding.Around(setup.Tables)
		if len(unreached) > 0 {
			warn(cmd, fmt.Sprintf(`%s has no route to %s, such as %s: give each port its "neighbour", or use --no-routes and add your own`,
				oneLine(node.Name), model.Plural(len(unreached), "network"), unreached[0]))
		}
	}
	switch {
	case f.json:
		return writeJSON(cmd, setup)
	case f.address == "":
		_, err := fmt.Fprint(cmd.OutOrStdout(), bmv2.Commands(setup))
		return err
	}
	client, err := bmv2.Dial(f.address)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Load(setup); err != nil {
		return err
	}
	cmd.PrintErrf("Loaded the entries of %s.\n", model.Printable(node.Name))
	return nil
}
