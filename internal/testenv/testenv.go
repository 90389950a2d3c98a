// Package testenv finds what tests need from outside Go, and skips a test,
// saying why, where it is missing. Under CI such a skip is a failure.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Missing skips the test for want of something, or fails it under CI.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("HOPSIGHT_CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program on the PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs %s on the PATH", name)
	}
	return path
}

// Root requires root on Linux, with the rights to make networks that a plain container withholds.
func Root(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		Missing(t, "needs root on Linux")
	}
	const needed = 1<<12 | 1<<21 // CAP_NET_ADMIN and CAP_SYS_ADMIN
	var held uint64
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "CapEff:")
		_, err = fmt.Sscanf(rest, "%x", &held)
	}
	if err != nil || held&needed != needed {
		Missing(t, "needs root with CAP_NET_ADMIN and CAP_SYS_ADMIN, as in a privileged container")
	}
}

// Checkout returns the path of a file, given from the top of the checkout.
func Checkout(t testing.TB, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("the test runs outside the checkout")
	return ""
}

// Shared returns the path of a file in ../shared, which holds other people's
// data and is not part of the project. With no such folder the test skips,
// even under CI.
func Shared(t testing.TB, path string) string {
	t.Helper()
	dir := Checkout(t, "../shared")
	// Any folder may be called shared.
	if _, err := os.Stat(filepath.Join(dir, "data", "captures")); err != nil {
		t.Skip("needs other people's data in ../shared")
	}
	return filepath.Join(dir, path)
}
