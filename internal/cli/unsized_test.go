package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/cli"
)

// GÉANT's points have no sizes.
func TestUnknownBytesNeverReadAsZero(t *testing.T) {
	const tags = "int_telemetry,srcip=192.0.2.1,dstip=192.0.2.2,srcp=54474,dstp=17000,protocol=17"
	var points strings.Builder
	for n := range int64(200) {
		at := 1605187300e9 + n*20e6
		fmt.Fprintf(&points, "%[1]s delay=5000000 %[2]d\n%[1]s,hop_index=0 hop_delay=9i %[2]d\n%[1]s,hop_index=1 hop_delay=9i %[2]d\n", tags, at)
	}
	input, config := filepath.Join(t.TempDir(), "export.lp"), filepath.Join(t.TempDir(), "hopsight.yaml")
	for file, text := range map[string]string{input: points.String(), config: "slos: [{name: all, bandwidth: 1Mbit/s}]"} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	zero := regexp.MustCompile(`\b0B\b|\b0bit/s|"bps": 0|"packets": 200,\s+"bytes": 0| 0% `)
	for _, command := range [][]string{{"analyze", input}, {"analyze", input, "--config", config}, {"flows", "--read", input}, {"links", "--read", input}} {
		for _, args := range [][]string{command, append(command, "--json")} {
			var out strings.Builder
			if code := cli.Run(t.Context(), args, nil, &out, &out); code == 2 || zero.MatchString(out.String()) {
				t.Errorf("%v exits %d with %q in:\n%s", args, code, zero.FindString(out.String()), &out)
			}
		}
	}
}
