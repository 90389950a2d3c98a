package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPlanCommand(t *testing.T) {
	graph, demands := filepath.Join(t.TempDir(), "g"), filepath.Join(t.TempDir(), "d")
	for path, text := range map[string]string{
		graph:   "NODES 2\na 0 0\nb 0 0\nEDGES 2\ne 0 1 1 1 1\nf 1 0 1 1 1\n",
		demands: "DEMANDS 1\nd 0 1 14256\n",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--demands", demands}, 0, "2 flows, 2,000 packets a second"},
		{[]string{"--demands", demands, "--json"}, 0, `"switchpointer": 200,`},
		{[]string{"--demands", graph}, 2, `line 1: expected "DEMANDS"`},
		{[]string{"--demands", demands, "--packet-bytes", "0"}, 2, "--packet-bytes is 0"},
		{[]string{"--demands", demands, "--objective-share", "200%"}, 2, "--objective-share"},
		{nil, 2, "--demands FILE"},
	} {
		var out strings.Builder
		code := Run(t.Context(), append([]string{"plan", "--topology", graph}, c.args...), nil, &out, &out)
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("%v: exit %d, %s", c.args, code, out.String())
		}
	}
}
