package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// helpWidth is where the descriptions of flags wrap.
const helpWidth = 120

// otherWords are what other tools call our flags.
var otherWords = map[string][]string{
	"switch": {"node"}, "device": {"node"}, "interface": {"port"},
	"last": {"limit"}, "top": {"limit"}, "count": {"limit"},
	"start": {"since"}, "after": {"since"}, "from": {"since"}, "at": {"since"}, "end": {"until"}, "to": {"until"},
	"file": {"read"}, "pcap": {"read"}, "url": {"server"}, "slo": {"config"},
	"output": {"out", "json"}, "format": {"json"}, "out": {"export", "html"}, "duration": {"for"},
}

// explainUsage makes a mistake in calling cmd, or any command under it, say what to type instead.
func explainUsage(cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, runGroup
		// The mistake in "hopsight stats --since 1h" is the command, and not its flag.
		cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
			if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
				return runGroup(cmd, words)
			}
			return explainFlag(cmd, err)
		})
	} else if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return explainArgs(cmd, args, check) }
	}
	for _, sub := range cmd.Commands() {
		explainUsage(sub)
	}
}

// runGroup runs a command that only holds others.
func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var names []string
	meant := ""
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
		if slices.Contains(sub.SuggestFor, args[0]) {
			meant = sub.Name()
		}
	}
	if nearest, near := strict.Nearest(args[0], names); near && meant == "" {
		meant = nearest
	}
	if meant == "" && cmd.Flags().Lookup(args[0]) != nil {
		meant = "--" + args[0] // "hopsight version"
	}
	if meant == "" {
		return fmt.Errorf("unknown command %q; %s --help lists them", args[0], cmd.CommandPath())
	}
	return fmt.Errorf(`unknown command %q; did you mean "%s %s"?`, args[0], cmd.CommandPath(), meant)
}

func explainArgs(cmd *cobra.Command, args []string, check cobra.PositionalArgs) error {
	if check(cmd, args) == nil {
		return nil
	}
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	for n := range slices.Backward(args) {
		if check(cmd, args[:n]) == nil {
			return fmt.Errorf("unexpected argument %q; the usage is: %s", args[n], usage)
		}
	}
	example, _, _ := strings.Cut(cmd.Example, "\n")
	return fmt.Errorf("an argument is missing from %q, as in: %s", usage, example)
}

func explainFlag(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %s", bad.GetFlag().Name, valueProblem(bad))
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	word := unknown.GetSpecifiedName()
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		word, _, _ = strings.Cut(short, "=") // "-since"
	}
	meant, near := strict.Nearest(word, names)
	for _, name := range otherWords[word] {
		if slices.Contains(names, name) {
			meant, near = name, true
			break
		}
	}
	if near {
		return fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	return fmt.Errorf("%w; %s --help lists them", err, cmd.CommandPath())
}

// valueProblem keeps the words of our own parsers, and replaces those of strconv.
func valueProblem(bad *pflag.InvalidValueError) string {
	wanted := map[string]string{"bool": "true or false", "float64": "a number", "int": "a whole number",
		"uint8": "a whole number from 0 to 255", "uint32": "a whole number from 0 to 4294967295", "uint64": "a whole number from 0 up"}
	if kind := wanted[bad.GetFlag().Value.Type()]; kind != "" {
		return fmt.Sprintf("%q is not %s", bad.GetValue(), kind)
	}
	return bad.Unwrap().Error()
}
