package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/cli"
)

const p4Config = "../lab/testdata/p4-pathwise/hopsight.yaml"

func runP4(t *testing.T, want int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if code := cli.Run(t.Context(), append([]string{"p4"}, args...), nil, &out, &errs); code != want {
		t.Fatalf("p4 %v exits %d, want %d: %s", args, code, want, &errs)
	}
	return out.String(), errs.String()
}

func TestP4EntriesFollowTheConfig(t *testing.T) {
	text, warnings := runP4(t, 0, "entries", "--config", p4Config, "--node", "s3", "--mtu", "9000", "--frame-bytes", "1250")
	for _, want := range []string{
		"mirroring_add 511 511",
		"set_queue_rate 100 4",
		"table_add hopsight_out_ports hopsight_to_core 0x0004 => 0x2328",
		"table_add hopsight_sinks hopsight_sink_here 0x00 0x00000000000000000000ffff0a000306/128 =>",
		"table_add hopsight_sinks hopsight_sink_elsewhere 0x00 0x00000000000000000000ffff0a00050a/128 =>",
		"table_set_default hopsight_ingress hopsight_set_ingress 0x01 0x0003 0x10 0x00 0x08 0xe800 0x05",
		"table_clear routes",
	} {
		if !strings.Contains(text, want+"\n") || warnings != "" {
			t.Fatalf("no line is %q in:\n%s%s", want, text, warnings)
		}
	}
	text, _ = runP4(t, 0, "entries", "--config", p4Config, "--node", "s3", "--no-routes", "--json")
	var setup struct{ Tables []struct{ Name string } }
	if err := json.Unmarshal([]byte(text), &setup); err != nil || len(setup.Tables) != 6 || strings.Contains(text, `"routes"`) {
		t.Errorf("%v in %s", err, text)
	}
}

func TestP4EntriesRouteNothingUntilAllElseIsLoaded(t *testing.T) {
	text, _ := runP4(t, 0, "entries", "--config", p4Config, "--node", "s3")
	_, tables, _ := strings.Cut(text, "\ntable_")
	before, after, _ := strings.Cut(tables, "table_add routes ")
	if !strings.HasPrefix(before, "clear routes\n") || after == "" || strings.Count(after, "\ntable_") != strings.Count(after, "\ntable_add routes ") {
		t.Errorf("the routes are not emptied first and filled last:\n%s", text)
	}
}

func TestP4EntriesLeaveReportsToTheGivenCollectorAlone(t *testing.T) {
	text, _ := runP4(t, 0, "entries", "--config", p4Config, "--node", "s3", "--collector", "192.0.2.10:4660,192.0.2.11:4661")
	for _, rule := range []string{"ffffc000020a&&&.* 0x1234->0x1234", "ffffc000020b&&&.* 0x1235->0x1235"} {
		if !regexp.MustCompile("hopsight_ignore .*" + rule).MatchString(text) {
			t.Errorf("no rule ignores %s in:\n%s", rule, text)
		}
	}
}

func TestP4SourceReplacesNoEdit(t *testing.T) {
	dir := t.TempDir()
	runP4(t, 0, "source", dir)
	runP4(t, 0, "source", dir)
	edited := filepath.Join(dir, "hopsight", "sink.p4")
	if _, err := os.Stat(edited); err != nil || os.WriteFile(edited, []byte("mine"), 0o600) != nil {
		t.Fatal(err)
	}
	_, errs := runP4(t, 2, "source", dir)
	if text, _ := os.ReadFile(edited); string(text) != "mine" || !strings.Contains(errs, "sink.p4 is there already") {
		t.Errorf("the file holds %d bytes, after: %s", len(text), errs)
	}
}

func TestP4CommandsSayWhatIsMissing(t *testing.T) {
	for want, args := range map[string][]string{
		"needs --config":    {"entries"},
		"name one with":     {"entries", "--config", p4Config},
		"--mtu is at least": {"entries", "--config", p4Config, "--mtu", "0"},
		"the collector: ":   {"entries", "--config", p4Config, "--node", "s1", "--collector", "192.0.2.10:none"},
		"needs --interface": {"export", "--config", p4Config, "--node", "s1"},
	} {
		if _, errs := runP4(t, 2, args...); !strings.Contains(errs, want) {
			t.Errorf("%v says %q, want %q", args, errs, want)
		}
	}
}
