package source

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

// twoSections is big-endian and then little-endian.
var twoSections = testenv.Hex(`
	0a0d0d0a 0000001c 1a2b3c4d 00010000 ffffffff ffffffff 0000001c
	00000001 00000028 00010000 00000002 00090001 8a000000 000e0008 00000000 00000064 00000028
	00000bad 00000010 deadbeef 00000010
	00000006 00000024 00000000 00000000 00000600 00000001 00000040 aa000000 00000024
	00000003 00000014 00000003 bbbb0000 00000014
	0a0d0d0a 1c000000 4d3c2b1a 01000000 ffffffff ffffffff 1c000000
	01000000 14000000 01000000 00000000 14000000
	01000000 1c000000 65000000 00000000 09000100 09000000 1c000000
	06000000 24000000 01000000 00000000 07000000 01000000 01000000 cc000000 24000000
	02000000 24000000 00000500 00000000 07000000 01000000 01000000 dd000000 24000000`)

func capture(t testing.TB, times ...model.Time) []byte {
	var b bytes.Buffer
	w := NewWriter(&b)
	for _, at := range times {
		if err := w.Write(at, bytes.Repeat([]byte{byte(at)}, 3)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

// readAll gives each frame as "number time link length data".
func readAll(stdin []byte, paths ...string) (frames []string, warnings string, err error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	return readWith(func(*Reader) {}, iotest.OneByteReader(bytes.NewReader(stdin)), paths...)
}

func readWith(prepare func(*Reader), stdin io.Reader, paths ...string) (frames []string, warnings string, err error) {
	r, err := Open(paths, stdin, func(w string) { warnings += w })
	if err != nil {
		return nil, "", err
	}
	prepare(r)
	for {
		f, err := r.Next()
		if errors.Is(err, io.EOF) {
			return frames, warnings, r.Close()
		} else if err != nil {
			return frames, warnings, errors.Join(err, r.Close())
		}
		frames = append(frames, fmt.Sprintf("%d %d %d %d %x", f.Number, f.Time, f.Link, f.Length, f.Data))
	}
}

func TestContainers(t *testing.T) {
	bigEndian := testenv.Hex("a1b2c3d4 00020004 00000000 00000000 0000ffff 50000071  00000002 00000003 00000001 00000009 ee")
	ours := []string{"1 1000000001 1 3 010101", "2 2 1 3 020202"}
	enc, _ := zstd.NewWriter(nil)
	for name, c := range map[string]struct {
		data []byte
		want []string
	}{
		"written":    {capture(t, 1e9+1, 2), ours},
		"gzip":       {gzipped(capture(t, 1e9+1, 2)), ours},
		"zstd":       {enc.EncodeAll(capture(t, 1e9+1, 2), nil), ours},
		"no packets": {capture(t), nil},
		"joined":     {slices.Concat(bigEndian, capture(t, 2)), []string{"1 2000003000 113 9 ee", ours[1]}},
		"pcapng":     {twoSections, []string{"1 101500000000 1 64 aa", "2 101500000000 1 3 bbbb", "3 7 101 1 cc", "4 7000 1 1 dd"}},
		"sFlow":      {testenv.Hex("00000005 00000001 0a000001"), []string{"1 0 147 12 00000005000000010a000001"}},
	} {
		if got, warnings, err := readAll(c.data); !slices.Equal(got, c.want) || warnings != "" || err != nil {
			t.Errorf("%s: got %q, %q, %v", name, got, warnings, err)
		}
	}
}

func TestEveryCutKeepsWhatCameBefore(t *testing.T) {
	const pastHeader = 28
	for name, c := range map[string]struct {
		data  []byte
		whole int // cuts that fall between records
	}{"pcap": {capture(t, 1, 2, 3), 2}, "pcapng": {twoSections, 9}} {
		all, _, _ := readAll(c.data)
		silent := 0
		for size := pastHeader; size < len(c.data); size++ {
			got, warnings, err := readAll(c.data[:size])
			if err != nil || !slices.Equal(got, all[:len(got)]) || warnings != "" && !strings.Contains(warnings, "cut off at byte") {
				t.Fatalf("%s cut at %d: got %q, %q, %v", name, size, got, warnings, err)
			}
			if warnings == "" {
				silent++
			}
		}
		if silent != c.whole {
			t.Errorf("%s: %d cuts gave no warning, want %d", name, silent, c.whole)
		}
	}
}

// checkAtOnce compares a stream that is all there with one that comes byte by
// byte, in which no record is ever found whole in the buffer.
func checkAtOnce(t *testing.T, data []byte) {
	want := fmt.Sprint(readAll(data))
	if got := fmt.Sprint(readWith(func(*Reader) {}, bytes.NewReader(data), "-")); got != want {
		t.Fatalf("%x gives %s at once, and byte by byte %s", data, got, want)
	}
}

func TestRecordsReadAlikeHoweverTheyCome(t *testing.T) {
	bigEndian := testenv.Hex("a1b2cd34 00020004 00000001 00000000 0000ffff 00000001  a1b20002 00000003 00000001 00000009 00000000 00000000 ee")
	data := slices.Concat(capture(t, 1, 2), bigEndian, capture(t, 3))
	for at := range data {
		checkAtOnce(t, data[:at])
		for _, value := range []byte{0, 1, 0xff} {
			changed := slices.Clone(data)
			changed[at] = value
			checkAtOnce(t, changed)
		}
	}
}

func TestDamageWarns(t *testing.T) {
	good := capture(t, 1, 2)
	packed := gzipped(good)
	for want, data := range map[string][]byte{
		"damaged at byte 62, after 2 packets: a packet claims": slices.Concat(good, bytes.Repeat([]byte{0x77}, 16)),
		"zeros where a packet should be":                       slices.Concat(good, make([]byte, 4096)),
		"cut off at byte 62":                                   packed[:len(packed)-4],
		"invalid checksum":                                     slices.Concat(packed[:len(packed)-8], make([]byte, 8)),
	} {
		if got, warnings, err := readAll(data); len(got) != 2 || !strings.Contains(warnings, want) || err != nil {
			t.Errorf("got %q, %q, %v; want %q", got, warnings, err, want)
		}
	}
}

func TestWrongFilesAreNamed(t *testing.T) {
	for data, want := range map[string]string{
		"":                            "standard input: is empty",
		"slos:\n  - name: x":          "byte 0: not a pcap or pcapng capture: it looks like a YAML config",
		"\ufeff{}":                    "JSON",
		"PK\x03\x04":                  "zip archive",
		string(gzipped([]byte("hi"))): `text, starting "hi"`,
		"\x00\x01\x02":                "the bytes 00 01 02",
		string(capture(t)[:9]):        "byte 9: cut off inside the file header",

		string(twoSections[:28]) + "\x00\x00\x00\x06\x7f\x00\x00\x00\x00\x00\x00\x00": "byte 28: a block claims",
	} {
		if _, _, err := readAll([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", data, err, want)
		}
	}
}

func TestInputsMergeByTime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.pcap")
	if err := os.WriteFile(path, capture(t, 1, 4, 5), 0o644); err != nil {
		t.Fatal(err)
	}
	got, warnings, err := readAll(capture(t, 2, 3, 6), path, "-", path)
	want := []string{"1 1 1 3 010101", "1 2 1 3 020202", "2 3 1 3 030303", "2 4 1 3 040404", "3 5 1 3 050505", "3 6 1 3 060606"}
	if !slices.Equal(got, want) || !strings.Contains(warnings, "reading it once") || err != nil {
		t.Errorf("got %q, %q, %v", got, warnings, err)
	}
}

func TestOtherPeoplesCaptures(t *testing.T) {
	dir := testenv.Shared(t, "data/captures")
	var expected []struct {
		File    string
		Packets int
		First   string `json:"first_packet_time"`
	}
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if err := errors.Join(err, json.Unmarshal(data, &expected)); err != nil || len(expected) == 0 {
		t.Fatalf("no expectations: %v", err)
	}
	for _, want := range expected {
		got, warnings, err := readAll(nil, filepath.Join(dir, want.File))
		if len(got) != want.Packets || warnings != "" || err != nil {
			t.Errorf("%s: %d packets, want %d; %q, %v", want.File, len(got), want.Packets, warnings, err)
		} else if first := strings.TrimLeft(strings.Replace(want.First, ".", "", 1), "0"); first != "" && strings.Fields(got[0])[1] != first {
			t.Errorf("%s: starts at %s, want %s", want.File, strings.Fields(got[0])[1], first)
		}
	}
}

// endless is a capture of 200-byte frames that never ends.
func endless(t testing.TB) *Reader {
	var b bytes.Buffer
	w := NewWriter(&b)
	for range 1000 {
		_ = w.Write(1, make([]byte, 200))
	}
	_ = w.Flush()
	r, err := Open([]string{"-"}, io.MultiReader(bytes.NewReader(b.Next(pcapFileHeader)), &loop{data: b.Bytes()}), nil)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

type loop struct {
	data []byte
	at   int
}

func (l *loop) Read(p []byte) (int, error) {
	n := copy(p, l.data[l.at:])
	l.at = (l.at + n) % len(l.data)
	return n, nil
}

func TestReadingDoesNotAllocate(t *testing.T) {
	r := endless(t)
	allocs := testing.AllocsPerRun(5, func() {
		for range 5000 {
			if _, err := r.Next(); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations in 5,000 frames", allocs)
	}
}

func BenchmarkNext(b *testing.B) {
	r, start := endless(b), testenv.CPUTime()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := r.Next(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/(testenv.CPUTime()-start).Seconds(), "frames/cpu-s")
}

func FuzzReader(f *testing.F) {
	f.Add(twoSections)
	f.Add(capture(f, 1, 2))
	f.Add(gzipped(twoSections))
	f.Fuzz(func(t *testing.T, data []byte) {
		if isPcap(data) {
			checkAtOnce(t, data)
		}
		r, err := Open([]string{"-"}, bytes.NewReader(data), nil)
		for err == nil {
			var frame *model.Frame
			if frame, err = r.Next(); err == nil && (frame.Time < 0 || int(frame.Length) < len(frame.Data)) {
				t.Fatalf("bad frame %+v", frame)
			}
		}
	})
}
