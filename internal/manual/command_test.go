package manual_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A command is one statement for the shell.
type command struct {
	snippet
	background bool
	// calls holds the words of each program that it starts, without sudo.
	calls [][]string
	// variables holds the assignments that came before it in its block.
	variables []string
}

var (
	// typed matches the code outside sh blocks that is taken for a command.
	typed       = regexp.MustCompile(`^(sudo (-\w )*)?(\w+=\S+ )*(hopsight |go (run|test|install|build|generate) |\.ci/\w)`)
	placeholder = regexp.MustCompile(`(^|[ =])([A-Z]{2,}\b([^=_]|$)|[A-Z]( |$)|\[[-A-Z])|\.\.\.( |$)`)
)

// notRunRules says which commands are only parsed. Every other one is run.
var notRunRules = []struct {
	pattern *regexp.Regexp
	why     string
}{
	{regexp.MustCompile(`\bsudo `), "needs sudo"},
	{regexp.MustCompile(`[ =>](/(etc|opt|run|usr|var)/|~/|\$HOME)`), "names the machine's own files"},
	{regexp.MustCompile(`\b(192\.0\.2|198\.51\.100|203\.0\.113)\.\d|2001:db8:|\.example\b|\bssh |\bscp `), "needs another host"},
	{regexp.MustCompile(`\bhopsight (agent|lab|probe|p4|trace .*--mark)\b`), "needs routers or switches"},
	{regexp.MustCompile(`\bgo (test|install|build|generate|tool|vet|mod|run \./(internal|packaging))\b|\bnpm |\bgit |\.ci/`), "builds or tests hopsight"},
}

// runnable lists the other programs that a command which is run may call. .ci/run must install each.
var runnable = strings.Fields("cat cp curl grep gzip head kill ls mkdir openssl sleep sort tail tshark umask wc")

// whyNotRun returns nothing for a command that is run.
func (c command) whyNotRun() string {
	if c.notRun != "" {
		return c.notRun
	}
	for _, rule := range notRunRules {
		if rule.pattern.MatchString(c.text) || len(c.calls) > 0 && rule.pattern.MatchString(strings.Join(c.calls[0], " ")) {
			return rule.why
		}
	}
	if c.isSynopsis() {
		return "is a name or a synopsis"
	}
	return ""
}

// isSynopsis reports whether the command has a PLACEHOLDER, or is a command's bare name in a sentence.
func (c command) isSynopsis() bool {
	unquoted := regexp.MustCompile(`'[^']*'|"[^"]*"`).ReplaceAllString(c.text, "''")
	if placeholder.MatchString(strings.ReplaceAll(unquoted, "/...", "")) {
		return true
	}
	if args, ours := hopsightArgs(strings.Fields(c.text)); ours && c.inline {
		_, rest, err := find(args)
		return err == nil && len(rest) == 0
	}
	return false
}

// hopsightArgs returns the arguments of a call, if it is to hopsight.
func hopsightArgs(call []string) (args []string, ours bool) {
	switch {
	case len(call) > 0 && (call[0] == "hopsight" || strings.HasSuffix(call[0], "/hopsight")):
		return call[1:], true
	case len(call) > 2 && slices.Equal(call[:3], []string{"go", "run", "./cmd/hopsight"}):
		return call[3:], true
	}
	return nil, false
}

// commands returns those of a page: every statement of an sh block, the lines
// of other blocks that follow a prompt, and any code that is plainly typed.
func (p *page) commands(t testing.TB) (all []command) {
	for _, s := range p.code {
		if slices.Contains([]string{"sh", "bash", "shell"}, s.language) {
			all = append(all, statements(t, s)...)
			continue
		}
		for i, line := range strings.Split(s.text, "\n") {
			one := s
			text, prompted := strings.CutPrefix(line, "$ ")
			if one.text, one.line = text, s.line+i; prompted || (s.language == "" && typed.MatchString(line)) {
				all = append(all, statements(t, one)...)
			}
		}
	}
	return all
}

func statements(t testing.TB, s snippet) (all []command) {
	file, err := syntax.NewParser().Parse(strings.NewReader(s.text), "")
	if err != nil {
		t.Errorf("%s: a shell cannot read this: %v", s, err)
		return nil
	}
	var variables []string
	for _, statement := range file.Stmts {
		c := command{snippet: s, background: statement.Background, variables: slices.Clone(variables)}
		c.line += int(statement.Pos().Line()) - 1
		c.text = strings.TrimRight(s.text[statement.Pos().Offset():statement.End().Offset()], "&; ")
		syntax.Walk(statement, func(node syntax.Node) bool {
			call, ok := node.(*syntax.CallExpr)
			switch {
			case ok && len(call.Args) > 0:
				c.calls = append(c.calls, withoutSudo(words(call.Args, variables)))
			case ok:
				for _, assign := range call.Assigns {
					variables = append(variables, assign.Name.Value+"="+words([]*syntax.Word{assign.Value}, variables)[0])
				}
			}
			return true
		})
		if len(c.calls) > 0 {
			all = append(all, c)
		}
	}
	return all
}

// words expands variables and quotes. What would take a program to expand is left empty.
func words(from []*syntax.Word, variables []string) (all []string) {
	for _, word := range from {
		text, _ := expand.Literal(&expand.Config{Env: expand.ListEnviron(variables...)}, word)
		all = append(all, text)
	}
	return all
}

func withoutSudo(call []string) []string {
	if call[0] != "sudo" {
		return call
	}
	for call = call[1:]; len(call) > 1 && (strings.HasPrefix(call[0], "-") || strings.Contains(call[0], "=")); call = call[1:] {
		if call[0] == "-u" {
			call = call[1:]
		}
	}
	return call
}
