package manual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// goFlags are the go command's own flags that the manual may use.
var goFlags = strings.Fields(`bench benchmem benchtime count cover coverprofile cpu cpuprofile fuzz fuzztime
	ldflags memprofile o p race run short tags timeout trimpath v`)

var testName = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz)\w*)\(`)

// checkTool checks that the scripts, packages, tests and flags named in a developer's command exist.
func checkTool(t testing.TB, call []string) error {
	if strings.HasPrefix(call[0], ".ci/") {
		_, err := os.Stat(testenv.Checkout(t, call[0]))
		return err
	}
	if len(call) < 2 || call[0] != "go" || !slices.Contains([]string{"build", "generate", "install", "run", "test", "vet"}, call[1]) {
		return nil
	}
	source := ""
	for _, word := range call {
		if dir, below := strings.CutSuffix(word, "/..."); strings.HasPrefix(word, "./") && !placeholder.MatchString(filepath.Base(dir)) {
			text := goSource(t, dir)
			if _, err := os.Stat(testenv.Checkout(t, dir)); err != nil || (text == "" && !below) {
				return fmt.Errorf("there are no Go files in %s", word)
			}
			source += text
		}
	}
	for i, word := range call {
		if !regexp.MustCompile(`^--?[a-z]`).MatchString(word) {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if !joined && i+1 < len(call) {
			value = call[i+1]
		}
		defined := regexp.MustCompile(`flag\.\w+\((&[\w.]+, )?"` + regexp.QuoteMeta(name) + `"`)
		if !slices.Contains(goFlags, name) && !defined.MatchString(source) {
			return fmt.Errorf("the package has no flag -%s", name)
		}
		if call[1] == "test" && source != "" && slices.Contains([]string{"run", "bench", "fuzz"}, name) && !selectsTest(value, source) {
			return fmt.Errorf("-%s %s matches no function", name, value)
		}
	}
	return nil
}

func goSource(t testing.TB, dir string) (all string) {
	files, err := filepath.Glob(testenv.Checkout(t, dir+"/*.go"))
	check(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		all += string(text)
	}
	return all
}

// selectsTest also accepts the two usual ways of selecting nothing.
func selectsTest(pattern, source string) bool {
	pattern, _, _ = strings.Cut(pattern, "/")
	return pattern == "-" || pattern == "^$" || slices.ContainsFunc(testName.FindAllStringSubmatch(source, -1), func(found []string) bool {
		matches, _ := regexp.MatchString(pattern, found[1])
		return matches
	})
}
