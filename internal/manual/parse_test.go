package manual_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/cli"
)

func find(args []string) (cmd *cobra.Command, rest []string, err error) {
	root := cli.Tree()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	if cmd, rest, err = root.Find(args); err != nil {
		return nil, nil, err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if cmd.HasSubCommands() && len(rest) > 0 && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) {
		return nil, nil, fmt.Errorf("%s has no command %q", cmd.CommandPath(), rest[0])
	}
	return cmd, rest, nil
}

// parse does what hopsight does before it runs a command. Of a synopsis it checks only the names.
func parse(args []string, synopsis bool) error {
	cmd, rest, err := find(args)
	switch {
	case err != nil && synopsis && placeholder.MatchString(args[0]):
		return nil
	case err != nil:
		return err
	case synopsis:
		for _, name := range flagNames(rest) {
			if cmd.Flag(name) == nil {
				return fmt.Errorf("%s has no flag --%s", cmd.CommandPath(), name)
			}
		}
		return nil
	case cmd.DisableFlagParsing: // it reads its own flags, and does so before it helps
		var said strings.Builder
		if cli.Run(context.Background(), append(slices.Clone(args), "--help"), nil, io.Discard, &said) != 0 {
			return errors.New(said.String())
		}
		return nil
	}
	if err := cmd.ParseFlags(rest); err != nil || cmd.Flag("help").Changed {
		return err
	}
	if inner := cmd.Flags().Args(); cmd.Name() == "exec" && len(inner) > 1 && inner[1] == "hopsight" {
		return parse(inner[2:], false)
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

var longFlag = regexp.MustCompile(`^\[?--([a-z][\w-]*)`)

func flagNames(words []string) (names []string) {
	for _, word := range words {
		if found := longFlag.FindStringSubmatch(word); found != nil {
			names = append(names, found[1])
		}
	}
	return names
}

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, everyCommand(sub)...)
	}
	return all
}

func (c command) parse(t testing.TB) (err error) {
	for _, call := range c.calls {
		if args, ours := hopsightArgs(call); ours {
			err = errors.Join(err, parse(args, c.isSynopsis()))
		} else if c.whyNotRun() == "" && !slices.Contains(runnable, call[0]) {
			err = errors.Join(err, fmt.Errorf("add %s to runnable, or put <!-- not run: REASON --> before the block", call[0]))
		} else {
			err = errors.Join(err, checkTool(t, call))
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", c.snippet, c.text, err)
	}
	return nil
}

// With -v, this lists each command that is not also run, and why.
func TestCommandsParse(t *testing.T) {
	run, parsed := 0, 0
	for _, p := range manual(t) {
		for _, c := range p.commands(t) {
			if err := c.parse(t); err != nil {
				t.Error(err)
			}
			if why := c.whyNotRun(); why != "" {
				t.Logf("%s is not run (%s): %s", c.snippet, why, c.text)
				parsed++
			} else {
				run++
			}
		}
	}
	if t.Logf("%d commands are run, and %d only parsed", run, parsed); run < 20 {
		t.Error("the rules leave too few commands to run")
	}
}

func TestExamplesInTheHelpParse(t *testing.T) {
	for _, cmd := range everyCommand(cli.Tree()) {
		examples := statements(t, snippet{page: cmd.CommandPath() + " --help", line: 1, text: cmd.Example, notRun: "is in the help"})
		if len(examples) == 0 && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, c := range examples {
			if err := c.parse(t); err != nil {
				t.Error(err)
			}
		}
	}
}

// othersFlags are the flags of other programs that the manual names by themselves.
var othersFlags = []string{"ignore-non-yang-tables", "ignore-path", "privileged"}

// Sentences and tables often leave out the program's name, or name a flag alone.
func TestFlagsInSentencesExist(t *testing.T) {
	all := everyCommand(cli.Tree())
	for _, p := range manual(t) {
		for _, s := range p.code {
			words := strings.Fields(s.text)
			if !s.inline || s.notRun != "" || len(words) == 0 {
				continue
			}
			owners := slices.DeleteFunc(slices.Clone(all), func(cmd *cobra.Command) bool {
				return !longFlag.MatchString(words[0]) && (words[0] == "hopsight" || !slices.Contains(strings.Fields(cmd.CommandPath()), words[0]))
			})
			for _, name := range flagNames(words) {
				known := slices.ContainsFunc(owners, func(cmd *cobra.Command) bool { return cmd.Flag(name) != nil })
				if len(owners) > 0 && !known && name != "help" && name != "version" && !slices.Contains(othersFlags, name) {
					t.Errorf("%s: %s: hopsight has no such flag as --%s", s, s.text, name)
				}
			}
		}
	}
}

func TestMistakesAreFound(t *testing.T) {
	for text, want := range map[string]string{
		"```sh\nhopsight analyse x.pcap\n```":                          "has no command",
		"```sh\nsudo -E hopsight lab rnu healthy\n```":                 `no command "rnu"`,
		"```sh\nsudo hopsight lab exec h1 hopsight status --jsno\n```": "unknown flag",
		"```sh\nkeep=soon\nhopsight serve \\\n  --keep $keep &\n```":   "soon",
		"```\n$ cat x | hopsight agent --check --remove\n```":          "none of the others",
		"```sh\nsystemctl restart hopsight\n```":                       "not run: REASON",
		"Try `hopsight serve extra`.":                                  "extra",
		"Try `hopsight serve --raed FILE`.":                            "no flag --raed",
		"Try `hopsight geant -INFP none`.":                             "none",
		"Try `go test ./internal/nowhere`.":                            "no Go files",
		"Try `go test ./internal/manual -run TestNothingOfThisName`.":  "matches no",
		"Try `go run ./internal/accuracy/run -n 3 -no-such-flag`.":     "no flag -no-such-flag",
		"| a |\n|---|\n| `go run ./cmd/hopsight demo --twice` |":       "unknown flag",
	} {
		var found error
		for _, c := range readPage("x.md", []byte(text)).commands(t) {
			found = errors.Join(found, c.parse(t))
		}
		if found == nil || !strings.Contains(found.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, found, want)
		}
	}
}
