// Verdict reads the output of go test -json. It prints each package's result
// and each failure, and fails if a test was skipped without a good reason, so
// that a missing tool cannot turn a check off unseen.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// excused matches the skips that a new machine cannot avoid: other people's
// data, and the P4 tools, which neither Debian nor conda-forge has.
var excused = regexp.MustCompile(`\.\./shared|\bP4\b|\bp4c\b|\bbmv2\b|\bsimple_switch`)

type event struct{ Action, Package, Test, Output string }

func main() {
	if !judge(os.Stdin, os.Stdout) {
		os.Exit(1)
	}
}

func judge(in io.Reader, out io.Writer) bool {
	type test struct{ pkg, name string }
	running := map[test][]string{}
	counts := map[string]int{}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Fprintln(out, lines.Text())
			continue
		}
		key := test{e.Package, e.Test}
		switch {
		case e.Test == "":
			if e.Output != "PASS\n" {
				fmt.Fprint(out, e.Output)
			}
			if e.Action == "fail" || e.Action == "build-fail" {
				counts["failed package"]++
			}
		case e.Action == "output":
			// The framing lines hold the test's name, which is no excuse.
			if text := strings.TrimSpace(e.Output); !strings.HasPrefix(text, "=== ") && !strings.HasPrefix(text, "--- ") {
				running[key] = append(running[key], e.Output)
			}
		case e.Action == "pass" || e.Action == "fail" || e.Action == "skip":
			result, said := e.Action, strings.Join(running[key], "")
			if result == "skip" && !excused.MatchString(said) {
				result = "unexcused skip"
			}
			if counts[result]++; result != "pass" {
				fmt.Fprintf(out, "--- %s: %s %s\n%s", strings.ToUpper(result), e.Package, e.Test, said)
			}
			delete(running, key)
		}
	}
	for key, said := range running { // a crash or a timeout leaves tests without a result
		fmt.Fprintf(out, "--- UNFINISHED: %s %s\n%s", key.pkg, key.name, strings.Join(said, ""))
	}
	if err := lines.Err(); err != nil {
		fmt.Fprintln(out, "reading test output:", err)
		return false
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped with a good reason, %d without\n",
		counts["pass"], counts["fail"], counts["skip"], counts["unexcused skip"])
	return counts["pass"] > 0 && counts["fail"]+counts["failed package"]+counts["unexcused skip"] == 0
}
