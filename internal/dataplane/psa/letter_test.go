package psa_test

import (
	"encoding/hex"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// realFrames came from psa_switch as node 1, for 40-byte TCP packets from 10.3.0.1:1 at its port 1: one to 10.2.0.1:2
// by its core port 2, one to 10.9.0.1:2 with no route, and two to 10.1.0.1:2 by port 1, over a second apart.
func realFrames(t testing.TB) (frames [][]byte) {
	text, err := os.ReadFile("testdata/letters.hex")
	must(t, err)
	for line := range strings.FieldsSeq(string(text)) {
		frame, err := hex.DecodeString(line)
		must(t, err)
		frames = append(frames, frame)
	}
	return frames
}

func TestARealSwitchsLettersAreRead(t *testing.T) {
	told := newDiary()
	for _, frame := range realFrames(t) {
		must(t, psa.Read(frame, told))
		if psa.Read(frame[:len(frame)-1], newDiary()) == nil {
			t.Errorf("%x was read without its last byte", frame)
		}
	}
	to := func(dst string) pathwise.Flow {
		return pathwise.Flow{Src: netip.MustParseAddr("10.3.0.1").As16(), Dst: netip.MustParseAddr(dst).As16(), SrcPort: 1, DstPort: 2, Proto: tcp}
	}
	if len(told.sending) != 3 || told.sending[0] != to("10.2.0.1") || told.sending[2] != to("10.1.0.1") {
		t.Errorf("these are sending: %+v", told.sending)
	}
	if len(told.steps) != 2 || !told.steps[pathwise.Step{Source: 1, In: 1, Out: 2}] || !told.steps[pathwise.Step{Source: 1, In: 1, Out: 1}] {
		t.Errorf("the steps are %+v", told.steps)
	}
	if want := (register.Drop{Count: 1, HasFlow: true, Flow: to("10.9.0.1"), Port: pathwise.NoPort, Reason: "no route"}); len(told.drops) != 1 || told.drops[0] != want {
		t.Errorf("the drops are %+v", told.drops)
	}
	if len(told.arrivals) != 2 {
		t.Fatalf("the arrivals are %+v", told.arrivals)
	}
	first, ended := told.arrivals[0], told.arrivals[1]
	if s := ended.before.Slice; ended.key != first.key || ended.key.Flow != to("10.1.0.1") || ended.before.Born != first.now || ended.before.HighBytes != 40 ||
		s.Packets != 1 || s.Hops != 1 || s.Path != pathwise.NextPath(0, 1, 1, 1) || s.DelaySum != uint64(s.Max) || s.Bins[0] != pathwise.DelayBin(s.Max) {
		t.Errorf("after %+v came %+v", first, ended)
	}
}

// No frame may stop the exporter.
func FuzzLetter(f *testing.F) {
	for _, frame := range realFrames(f) {
		f.Add(frame)
	}
	f.Fuzz(func(_ *testing.T, frame []byte) {
		e := exporter.New(exporter.Config{Settings: register.NewSettings(1, nil), Send: func([]byte) {}})
		_ = psa.Read(frame, e)
		e.Stop(1e10, reference.New(reference.Config{}, e))
	})
}
