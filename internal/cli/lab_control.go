package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
)

var errNoLab = errors.New("no lab is up: start one with hopsight lab up SCENARIO")

// onLab makes cmd one that acts on the lab that --name gives, or on the only one.
func onLab(cmd *cobra.Command, run func(cmd *cobra.Command, name string, args []string) error) *cobra.Command {
	wanted := cmd.Flags().String("name", "", "the lab's `NAME`, if several are up")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		up, err := labsUp(cmd)
		switch {
		case err != nil:
			return err
		case slices.Contains(up, *wanted):
			return run(cmd, *wanted, args)
		case len(up) == 0:
			return errNoLab
		case *wanted != "":
			return fmt.Errorf("no lab called %s is up, only %s", *wanted, strings.Join(up, ", "))
		case len(up) > 1:
			return fmt.Errorf("several labs are up: give one of %s as --name", strings.Join(up, ", "))
		}
		return run(cmd, up[0], args)
	}
	return cmd
}

func newLabStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show a lab's page, places, traffic and faults",
		Example: `  sudo hopsight lab status --json`,
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return onLab(cmd, func(cmd *cobra.Command, name string, _ []string) error {
		status, err := lab.Look(name)
		if err != nil {
			return err
		} else if *asJSON {
			return writeJSON(cmd, status)
		}
		writeLabStatus(cmd.OutOrStdout(), status)
		return nil
	})
}

func newLabExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec PLACE COMMAND [ARG]...",
		Short: "Run a command on a lab's node or host",
		Long: "Exec runs a command in the network namespace of a node, a host or the collector, and exits as it does.\n" +
			"The command is ended if the lab goes down.",
		Example: `  sudo hopsight lab exec web ping -c 3 10.3.0.1
  sudo hopsight lab exec spine1 tc -s qdisc
  sudo hopsight lab exec collector hopsight status`,
	}
	cmd.Flags().SetInterspersed(false)
	return onLab(cmd, func(cmd *cobra.Command, name string, args []string) error {
		if len(args) > 1 && args[1] == "--" {
			args = slices.Delete(args, 1, 2)
		}
		if len(args) < 2 {
			return errors.New("say where and what, as in: hopsight lab exec h1 ip route")
		}
		child := exec.Command(args[1], args[2:]...)
		child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		code, err := lab.Exec(name, args[0], child)
		if code != 0 {
			return exitCode(code)
		}
		return err
	})
}

func newLabFaultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault FAULT | --clear",
		Short: "Begin a fault in a lab that is up, or end them all",
		Long:  "Fault takes one item of a scenario's \"faults\" list, and begins it at once. Its \"end\", if any, counts from now.",
		Example: `  sudo hopsight lab fault '{kind: lossy-link, at: leaf1, towards: spine1, share: 5%, end: 10s}'
  sudo hopsight lab fault --clear`,
		Args: cobra.MaximumNArgs(1),
	}
	mend := cmd.Flags().Bool("clear", false, "end every fault that is on")
	return onLab(cmd, func(cmd *cobra.Command, name string, args []string) (err error) {
		var status lab.Status
		switch text := strings.Join(args, ""); {
		case *mend == (text != ""):
			return errors.New("give either --clear or a fault, such as '{kind: blackhole, at: s1, towards: s2}'")
		case *mend:
			status, err = lab.Clear(name)
		default:
			status, err = lab.Inject(name, text)
		}
		if err != nil {
			return err
		}
		if len(status.Faults) == 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "No fault is on.")
		}
		for _, fault := range status.Faults {
			fmt.Fprintln(cmd.OutOrStdout(), "Fault on:", model.Printable(fault))
		}
		return nil
	})
}

func newLabDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "down",
		Short:   "Remove a lab, and what any crashed lab left",
		Long:    "Down removes a lab, and whatever is left of labs whose process died. It is no error if there is none.",
		Example: `  sudo hopsight lab down`,
		Args:    cobra.NoArgs,
	}
	wanted := cmd.Flags().String("name", "", "the lab's `NAME`, if several are up")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		up, err := labsUp(cmd)
		if *wanted != "" {
			up = slices.DeleteFunc(up, func(name string) bool { return name != *wanted })
		}
		switch {
		case err != nil:
			return err
		case len(up) == 0 && *wanted != "":
			cmd.PrintErrf("No lab called %s is up.\n", model.Printable(*wanted))
			return nil
		case len(up) == 0:
			cmd.PrintErrln("No lab is up.")
			return nil
		case len(up) > 1:
			return fmt.Errorf("several labs are up: give one of %s as --name", strings.Join(up, ", "))
		}
		if err := lab.Down(up[0]); err != nil {
			return err
		}
		cmd.PrintErrf("Removed the lab %s.\n", up[0])
		return nil
	}
	return cmd
}
