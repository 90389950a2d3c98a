package local

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

func TestAFullDiskIsReportedAndNothingIsLost(t *testing.T) {
	testenv.Root(t)
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=2m"); err != nil {
		testenv.Missing(t, "needs to mount a small tmpfs: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	fillDisk := func() {
		if err := os.WriteFile(filler, make([]byte, 3<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk gives %v", err)
		}
	}

	s := open(t, filepath.Join(disk, "data"), Options{})
	fill(t, s, start, fanIn, 100)
	fillDisk()
	check(t, s.Append(batch(start.Add(time.Minute), time.Second, 0, 100)))
	check(t, s.PutIncident(model.Incident{ID: "1", Span: model.Span{Start: start, End: start}}))
	if s.Flush() == nil || s.Tidy(t.Context()) == nil || !strings.Contains(warnings(t, s), "the disk is full") {
		t.Errorf("the warnings are %q", warnings(t, s))
	}
	const rows = 100 * (fanIn + 1)
	if got := total(t, s, everything); got.rows != rows {
		t.Errorf("on the full disk: %+v", got)
	}

	check(t, errors.Join(os.Remove(filler), s.Flush(), s.Tidy(t.Context())))
	if text := warnings(t, s); text != "" {
		t.Errorf("with room again: %s", text)
	}

	check(t, s.Close())
	fillDisk()
	s = open(t, s.dir, Options{})
	if _, err := s.Incident(t.Context(), "1"); err != nil || total(t, s, everything).rows != rows {
		t.Errorf("started on a full disk: %+v, %v", total(t, s, everything), err)
	}
}
