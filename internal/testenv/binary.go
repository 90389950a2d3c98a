package testenv

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Binary builds hopsight, without the race detector, and returns its path. The
// settings are a release's, so that the two share their compiled packages.
func Binary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hopsight")
	build := exec.CommandContext(t.Context(), Program(t, "go"), "build", "-buildvcs=false", "-trimpath", "-o", path, Checkout(t, "cmd/hopsight"))
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building hopsight: %v\n%s", err, out)
	}
	return path
}
