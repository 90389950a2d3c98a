package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSonicCommands(t *testing.T) {
	const leaf = "../sonic/testdata/leaf.json"
	dir := t.TempDir()
	apply, planned, config := filepath.Join(dir, "apply.json"), filepath.Join(dir, "planned.json"), filepath.Join(dir, "hopsight.yaml")
	err := os.WriteFile(config, []byte("nodes: [{id: 7, name: leaf1}]\nslos: [{name: db, match: {dst: 10.3.0.1}, loss: 1%}]"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	plan := func(args ...string) []string {
		return append([]string{"plan", leaf, "--collector", "10.0.0.50", "--out", dir}, args...)
	}
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{plan("--watch", "tcp port 5432"), 0, "1 policer (100Mbit/s), 1 MIRROR table, 2 rules. Nothing was applied."},
		{[]string{"check", planned, "--json"}, 0, `"findings": []`},
		{[]string{"check", leaf, "--patch", apply}, 0, "entries checked: 5"},
		{[]string{"check", apply}, 0, "is a patch"},
		{plan("--watch", "udp"), 2, "--force"},
		{plan("--config", config, "--mode", "postcard,drop", "--force"), 0, "4 events, 1 rule."},
		{[]string{"check", planned, planned}, 1, "has id 7 too"},
		{[]string{"check", "-", "--json"}, 1, `"key": "POLICER|p1"`},
		{plan("--mode", "postcard", "--bandwidth", "1M"), 2, "--bandwidth applies only"},
		{plan("--watch", "not tcp"), 2, "an ACL rule cannot say"},
		{[]string{"check", leaf, "--release", "soon"}, 2, "--release"},
		{[]string{"check", config}, 2, "hopsight.yaml line 1 column"},
		{[]string{"chek"}, 2, "sonic check"},
	} {
		var out strings.Builder
		code := Run(t.Context(), append([]string{"sonic"}, c.args...), strings.NewReader(`{"POLICER|p1": {"cir": "1"}}`), &out, &out)
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("%v: exit %d, %s", c.args, code, out.String())
		}
	}
}
