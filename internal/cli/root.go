// Package cli is the command line: one file for each command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	groupAsk     = "ask"
	groupFiles   = "files"
	groupCollect = "collect"
	groupPrepare = "prepare"
	groupTry     = "try"
)

// The help lists commands in the order in which one would reach for them.
func init() { cobra.EnableCommandSorting = false }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "hopsight",
		Short: "Find which objective broke, when, at which port, and whose traffic did it",
		Example: `  hopsight demo
  hopsight analyze reports.pcap --config hopsight.yaml
  hopsight status --since 1h`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
			root.AddCommand(cmd)
		}
	}
	group(groupAsk, "Ask what happened, of a collector or (with --read) of a capture:",
		newStatusCommand(), newIncidentsCommand(), newWhyCommand(), newFlowsCommand(), newTraceCommand(), newDropsCommand(),
		newLoopsCommand(), newLinksCommand(), newBurstsCommand(), newECMPCommand(), newPausesCommand(), newDiffCommand(), newDoctorCommand())
	group(groupFiles, "Read a capture:", newAnalyzeCommand(), newDecodeCommand())
	group(groupCollect, "Watch a live network:", newServeCommand(), newAgentCommand(), newP4Command(), newProbeCommand(), newGeantCommand())
	group(groupPrepare, "Prepare a network:", newSonicCommand(), newPlanCommand())
	group(groupTry, "Try it out:", newDemoCommand(), newSimCommand(), newReplayCommand(), newLabCommand())

	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", helpWidth)))
	explainUsage(root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  hopsight help sonic plan"
	help.Args = func(_ *cobra.Command, topic []string) error {
		if cmd, rest, _ := root.Find(topic); len(rest) > 0 && cmd.HasSubCommands() {
			return runGroup(cmd, rest)
		}
		return nil
	}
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

// list returns items as JSON should have them: [] and never null.
func list[T any](items []T) []T { return append([]T{}, items...) }

// oneLine folds the line breaks of joined errors.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

var shellSafe = regexp.MustCompile(`^[\pL\pN_./:@=+,-]+$`)

// shellWord quotes what a shell would split or expand, for a suggested command.
func shellWord(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
