package config

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestProbeKey(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("s3cret", 6)
	c, err := Parse(filepath.Join(dir, "hopsight.yaml"), []byte("probes: {accept: [marks], key_file: key}"))
	if err != nil || !c.Probes.Accepts(AcceptMarks) || c.Probes.Accepts(AcceptProbes) {
		t.Fatalf("%+v, %v", c, err)
	}
	for _, key := range []struct {
		text string
		mode os.FileMode
		good bool
	}{{long + "\n", 0o600, true}, {"s3cret", 0o600, false}, {long, 0o644, runtime.GOOS == "windows"}} {
		if err := os.WriteFile(filepath.Join(dir, "key"), []byte(key.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(filepath.Join(dir, "key"), key.mode); err != nil {
			t.Fatal(err)
		}
		secret, err := c.Probes.Secret()
		if key.good != (string(secret) == long) || key.good != (err == nil) || err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: %q, %v", key, secret, err)
		}
	}
	if _, err := Parse("test", []byte("probes: {accept: [probes]}")); err == nil {
		t.Error("probes are accepted with no key")
	}
}
