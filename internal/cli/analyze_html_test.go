package cli

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

func TestAnalyzeWritesAPageAndSparesCaptures(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(args ...string) (int, string) {
		var out bytes.Buffer
		code := Run(t.Context(), args, nil, &out, &out)
		return code, out.String()
	}
	if code, text := run("sim", "acl-drop", "--out", "."); code != 0 {
		t.Fatal(text)
	}
	_, plain := run("analyze", "reports.pcap", "--config", "hopsight.yaml")
	code, text := run("analyze", "reports.pcap", "--config", "hopsight.yaml", "--html", "out.html")
	if code != 1 || text != plain {
		t.Errorf("with --html, exit code %d and:\n%s\nwithout:\n%s", code, text, plain)
	}
	if html, err := os.ReadFile("out.html"); err != nil || !bytes.Contains(html, []byte(`"cause":"drop"`)) {
		t.Errorf("the page does not hold the incident: %v", err)
	}
	for path, want := range map[string]string{"reports.pcap": "would replace", ".": "folder", "absent/out.html": "absent", "-": "give a file"} {
		if code, text := run("analyze", "--html", path, "reports.pcap"); code != 2 || !strings.Contains(text, want) {
			t.Errorf("--html %s: exit code %d, %q", path, code, text)
		}
	}
}
