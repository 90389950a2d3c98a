package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/source"
)

func runSim(ctx context.Context, args ...string) (code int, output string) {
	var out bytes.Buffer
	code = Run(ctx, append([]string{"sim"}, args...), nil, &out, &out)
	return code, out.String()
}

func TestSimWritesWhatAnalyzeReads(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a run")
	file, pcap := filepath.Join(t.TempDir(), "mine.yaml"), filepath.Join(dir, "reports.pcap")
	_, text := runSim(t.Context(), "blackhole", "--print")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if code, out := runSim(t.Context(), file, "--out", dir); code != 0 || !strings.Contains(out, "hopsight analyze '"+pcap+"' --config") {
		t.Fatalf("exit %d: %s", code, out)
	}

	// An interrupted run must not spoil the one before.
	stopped, cancel := context.WithCancel(t.Context())
	cancel()
	if code, out := runSim(stopped, "healthy", "--out", dir); code != 2 {
		t.Errorf("exit %d: %s", code, out)
	}
	files, _ := os.ReadDir(dir)
	truth, _ := os.ReadFile(filepath.Join(dir, "truth.json"))
	cfg, err := config.Load(filepath.Join(dir, "hopsight.yaml"))
	if err != nil || len(cfg.Objectives) != 2 || len(files) != 3 || !bytes.Contains(truth, []byte(`"cause": "blackhole"`)) {
		t.Fatalf("%v, %v: %s", err, files, truth)
	}
	frames, err := source.Open([]string{pcap}, nil, func(warning string) { t.Error(warning) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = frames.Close() })
	if _, err := frames.Next(); err != nil {
		t.Error(err)
	}
}

func TestSimGuidesTheLost(t *testing.T) {
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"", 0, "intsight-latency"},
		{"nothing", 2, "intsight-latency"},
		{"incast", 2, "hopsight sim incast --out run"},
		{"incast --telemetry int", 2, "int-md, int-mx"},
		{"missing.yaml", 2, "missing.yaml"},
	} {
		if code, out := runSim(t.Context(), strings.Fields(c.args)...); code != c.code || !strings.Contains(out, c.says) {
			t.Errorf("sim %s: exit %d: %s", c.args, code, out)
		}
	}
}
