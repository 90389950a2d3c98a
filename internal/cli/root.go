// Package cli is the command line: one file for each command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/model"
)

// The exit codes that scripts rely on.
const (
	exitBroken  exitCode = 1
	exitUsage   exitCode = 2
	exitUnknown exitCode = 3
)

// exitCode is returned by a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// The groups of the help text, by what the user wants to do.
const (
	groupFiles   = "files"
	groupCollect = "collect"
	groupAsk     = "ask"
	groupTry     = "try"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "hopsight",
		Short:         "Find which objective broke, when, at which port, and whose traffic did it",
		Example:       `  hopsight analyze reports.pcap --config hopsight.yaml`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(
		&cobra.Group{ID: groupFiles, Title: "Read a capture:"},
		&cobra.Group{ID: groupCollect, Title: "Watch a live network:"},
		&cobra.Group{ID: groupAsk, Title: "Ask what happened:"},
		&cobra.Group{ID: groupTry, Title: "Try it out and plan:"},
	)

	// Read a capture.
	root.AddCommand(newAnalyzeCommand())
	root.AddCommand(newDecodeCommand())

	// Watch a live network.
	root.AddCommand(newAgentCommand())
	root.AddCommand(newServeCommand())
	root.AddCommand(newProbeCommand())
	root.AddCommand(newGeantCommand())

	// Ask what happened.
	root.AddCommand(newStatusCommand(), newIncidentsCommand(), newWhyCommand(), newFlowsCommand(), newDropsCommand())
	root.AddCommand(newLinksCommand(), newECMPCommand(), newPausesCommand(), newTraceCommand(), newDiffCommand(), newDoctorCommand())

	// Try it out and plan.
	root.AddCommand(newDemoCommand())
	root.AddCommand(newPlanCommand())
	root.AddCommand(newSonicCommand())
	root.AddCommand(newSimCommand())
	root.AddCommand(newReplayCommand())
	root.AddCommand(newLabCommand())

	return root
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	root.PrintErrln("hopsight:", model.Printable(oneLine(err.Error())))
	return int(exitUsage)
}

// warn writes one line to standard error.
func warn(cmd *cobra.Command, text string) {
	cmd.PrintErrln("hopsight: warning:", model.Printable(text))
}

// writeJSON writes v as the command's whole result.
func writeJSON(cmd *cobra.Command, v any) error {
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// oneLine folds the line breaks that cobra puts in its suggestions.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
