package source

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
)

// largeCapture goes round all the chunks, with some records longer than a margin and than a chunk.
func largeCapture(t *testing.T) []byte {
	var b bytes.Buffer
	w, random := NewWriter(&b), rand.New(rand.NewPCG(1, 2))
	for n := 0; b.Len() < (aheadChunks+4)*bufferSize; n++ {
		size := 1 + random.IntN([]int{300, 300, 3 * margin}[n%3])
		if n == 100 {
			size = 2*bufferSize + margin
		}
		if err := w.Write(model.Time(n), bytes.Repeat([]byte{byte(n), byte(n >> 8), 7}, size/3+1)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

// sumUp reads a file until it ends, or for so many frames.
func sumUp(t *testing.T, path string, ahead bool, most int) string {
	var warnings string
	r, err := Open([]string{path}, nil, func(w string) { warnings += w })
	if err != nil {
		t.Fatal(err)
	}
	if ahead {
		if r.ReadAhead(); r.inputs[0].buf.ahead == nil {
			t.Fatal("the file is not read ahead")
		}
	}
	sum, frames := crc32.NewIEEE(), 0
	for ; frames < most; frames++ {
		var f *model.Frame
		if f, err = r.Next(); err != nil {
			break
		}
		fmt.Fprint(sum, f.Number, f.Time, f.Length, crc32.ChecksumIEEE(f.Data))
	}
	return fmt.Sprintln(frames, sum.Sum32(), warnings, err, r.Close())
}

func TestReadingAheadChangesNothing(t *testing.T) {
	whole := largeCapture(t)
	packed := gzipped(whole)
	for name, data := range map[string][]byte{
		"whole": whole, "cut": whole[:len(whole)-1], "cut at a chunk": whole[:5*bufferSize],
		"gzip": packed, "cut gzip": packed[:len(packed)/2],
	} {
		path := filepath.Join(t.TempDir(), "capture")
		if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
		for _, most := range []int{0, 50, 1 << 30} {
			if got, want := sumUp(t, path, true, most), sumUp(t, path, false, most); got != want {
				t.Errorf("%s, up to %d frames: got %swant %s", name, most, got, want)
			}
		}
	}
}
