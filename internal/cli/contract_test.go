package cli

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commands returns every command under parent, itself included.
func commands(parent *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{parent}
	for _, cmd := range parent.Commands() {
		all = append(all, commands(cmd)...)
	}
	return all
}

// words returns what one types, after "hopsight", to reach cmd.
func words(cmd *cobra.Command, more ...string) []string {
	return append(strings.Fields(cmd.CommandPath())[1:], more...)
}

func runLine(t *testing.T, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = Run(t.Context(), args, strings.NewReader(""), &out, &errs)
	return out.String(), errs.String(), code
}

// borrowed is true of the command that keeps another program's flags.
func borrowed(cmd *cobra.Command) bool { return cmd.Name() == "geant" }

var shellToken = regexp.MustCompile(`'[^']*'|\S+`)

func TestEveryCommandHasHelpWithExamplesThatParse(t *testing.T) {
	for _, cmd := range commands(newRoot()) {
		help, stderr, code := runLine(t, words(cmd, "--help")...)
		if code != 0 || stderr != "" || !strings.Contains(help, "Examples:") || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s: exit %d, and no example of its own in:\n%s%s", cmd.CommandPath(), code, help, stderr)
		}
		for line := range strings.Lines(help) {
			if len([]rune(line)) > helpWidth+1 {
				t.Errorf("%s: this line of the help is too long: %s", cmd.CommandPath(), line)
			}
		}
		for line := range strings.Lines(cmd.Example) {
			_, line, _ = strings.Cut(line, "hopsight ")
			args := shellToken.FindAllString(line, -1)
			if end := slices.IndexFunc(args, func(w string) bool { return w == "|" || w == ">" || w == "#" }); end >= 0 {
				args = args[:end]
			}
			target, args, err := newRoot().Find(args)
			if err == nil {
				err = target.ParseFlags(args)
			}
			if err == nil {
				err = target.ValidateArgs(target.Flags().Args())
			}
			if err != nil || target.HasSubCommands() {
				t.Errorf("%s: the example %q is wrong: %v", cmd.CommandPath(), line, err)
			}
		}
	}
}

func TestAFlagMeansTheSameEverywhere(t *testing.T) {
	// The two that name a destination: the traffic's, and the reports'.
	takes := map[string]string{"hopsight replay --to": "ADDR"}
	for _, cmd := range commands(newRoot()) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if borrowed(cmd) {
				return
			}
			name := cmd.CommandPath() + " --" + f.Name
			value, _ := pflag.UnquoteUsage(f)
			if !regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`).MatchString(f.Name) || f.Shorthand != "" || value != strings.ToUpper(value) {
				t.Errorf("%s %s: want a long name in lower case, and its value named in capitals", name, value)
			}
			if _, known := takes[f.Name]; !known {
				takes[f.Name] = value
			}
			if value != takes[f.Name] && (takes[name] == "" || value != takes[name]) {
				t.Errorf("%s takes %q, and elsewhere %q", name, value, takes[f.Name])
			}
			if f.Value.Type() == "duration" || value == "DURATION" && (f.Value.Set("2 days") != nil || f.Value.Set("5") == nil) {
				t.Errorf("%s does not read durations as the config file does", name)
			}
		})
	}
}

func TestBadUsageExitsWith2AndOneLine(t *testing.T) {
	cases := map[string]string{
		"stats --since 1h":       `did you mean "hopsight status"?`,
		"check --from a --to b":  `did you mean "hopsight flows"?`,
		"sonic chek":             `did you mean "hopsight sonic check"?`,
		"bursts --switch leaf6":  "did you mean --node?",
		"status --sinse 1h":      "did you mean --since?",
		"status -since 1h":       "did you mean --since?",
		"version":                `did you mean "hopsight --version"?`,
		"help stats":             `did you mean "hopsight status"?`,
		"serve now":              `unexpected argument "now"`,
		"replay":                 "as in: hopsight replay",
		"sim incast --seed -1":   `--seed: "-1" is not a whole number`,
		"probe link --wait 5":    `--wait: "5" has no unit`,
		"analyze no-such-file":   "no-such-file",
		"status --read no-such":  "no-such",
		"sonic check no-such-db": "no-such-db",
	}
	for _, cmd := range commands(newRoot()) {
		cases[strings.Join(words(cmd, "--no-such-flag"), " ")] = "--no-such-flag"
		if cmd.HasSubCommands() {
			cases[strings.Join(words(cmd, "zzzzzz"), " ")] = cmd.CommandPath() + " --help"
		}
	}
	for line, want := range cases {
		stdout, stderr, code := runLine(t, strings.Fields(line)...)
		if code != 2 || stdout != "" || !strings.HasPrefix(stderr, "hopsight: ") || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d with %q and %q, want %q", line, code, stdout, stderr, want)
		}
	}
}

func TestAnswersAgreeInFlagsJSONAndExitCodes(t *testing.T) {
	dir := t.TempDir()
	capture, settings := filepath.Join(dir, "reports.pcap"), filepath.Join(dir, "hopsight.yaml")
	answers := func(wantCode int, args ...string) map[string]any {
		stdout, stderr, code := runLine(t, append(args, "--json")...)
		var answer map[string]any
		if err := json.Unmarshal([]byte(stdout), &answer); err != nil || code != wantCode {
			t.Errorf("%q: exit %d, %v: %s", args, code, err, stderr)
		}
		checkShape(t, args[0], "", answer)
		return answer
	}
	answers(0, "sim")
	answers(0, "sim", "incast", "--out", dir)
	answers(1, "analyze", capture, "--config", settings)
	answers(0, "sonic", "plan", "../sonic/testdata/leaf.json", "--watch", "tcp", "--collector", "192.0.2.9", "--out", dir)
	answers(0, "sonic", "check", filepath.Join(dir, "planned.json"))
	for _, cmd := range newRoot().Commands() {
		if cmd.GroupID != groupAsk {
			continue
		}
		args, code := words(cmd, "--read", capture, "--config", settings, "--until", "02:14:09", "--since", "8 seconds"), 0
		switch cmd.Name() {
		case "why":
			args = append(args, "1")
		case "status":
			code = 1
		}
		answer := answers(code, append(args, "node", "leaf3")...)
		if cmd.Name() != "why" && (answer["range"] == nil || answer["warnings"] == nil || answer["filter"] == nil) {
			t.Errorf("%s does not say what it covers: %v", cmd.Name(), slices.Sorted(maps.Keys(answer)))
		}
		if _, stderr, code := runLine(t, append(args, "prot", "53")...); code != 2 || !strings.Contains(stderr, "filter, column 1") {
			t.Errorf("%s with a wrong filter: exit %d, %s", cmd.Name(), code, stderr)
		}
		if cmd.Flag("server") == nil || cmd.Flag("token-file") == nil {
			t.Errorf("%s cannot ask a server", cmd.Name())
		}
	}
}

// checkShape holds JSON to keys in snake case, no nulls, numbers under _ns, and times in RFC 3339 and UTC.
func checkShape(t *testing.T, where, key string, v any) {
	switch v := v.(type) {
	case nil:
		t.Errorf("%s is null", where)
	case []any:
		for _, item := range v {
			if item != nil { // a gap in a series
				checkShape(t, where+"[]", key, item)
			}
		}
	case map[string]any:
		for name, value := range v {
			if _, count := value.(float64); !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(name) && !count {
				t.Errorf("%s has the key %q", where, name)
			}
			checkShape(t, where+"."+name, name, value)
		}
	case string:
		_, err := time.Parse(time.RFC3339, v)
		isTime := slices.Contains([]string{"start", "end", "first", "last", "time", "now", "last_seen"}, key)
		if strings.HasSuffix(key, "_ns") || isTime && (err != nil || !strings.HasSuffix(v, "Z")) {
			t.Errorf("%s is %q", where, v)
		}
	}
}
