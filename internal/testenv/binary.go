package testenv

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

// Build puts hopsight in a folder, without the race detector. The settings are
// a release's, so that the two share their compiled packages.
func Build(ctx context.Context, dir string) error {
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-trimpath", "-o", dir, "github.com/hopsight/hopsight/cmd/hopsight")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building hopsight: %w\n%s", err, out)
	}
	return nil
}

// Binary builds hopsight for one test, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	Program(t, "go")
	dir := t.TempDir()
	if err := Build(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "hopsight")
}
