package clickhousetest

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// newFolder is in memory if there is room. A server makes a hundred files at
// each insert, and removing them from a disk takes longer than the tests.
func newFolder(t testing.TB) string {
	const memory, leastKB = "/dev/shm", 4 << 20
	if _, measuring := t.(*testing.B); measuring {
		return t.TempDir()
	}
	out, _ := exec.Command("df", "-k", "--output=avail", memory).Output()
	if free, _ := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(string(out)), "Avail"))); free >= leastKB {
		if dir, err := os.MkdirTemp(memory, "hopsight-test-"); err == nil {
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			return dir
		}
	}
	return t.TempDir()
}
