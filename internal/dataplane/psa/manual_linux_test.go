package psa_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/bmv2"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/testenv"
)

// The manual's program joins port 1 to port 4, and drops Telnet. It is compiled with room for few flows.
func TestTheManualsOwnProgram(t *testing.T) {
	needsP4(t)
	manual, err := os.ReadFile(testenv.Checkout(t, "docs/p4.md"))
	must(t, err)
	example := regexp.MustCompile("(?s)```p4\n(.*?)```").FindSubmatch(manual)
	if example == nil {
		t.Fatal("the manual has no P4")
	}
	dir := t.TempDir()
	must(t, bmv2.WriteSources(dir))
	must(t, os.WriteFile(filepath.Join(dir, "mine.p4"), example[1], 0o600))
	mine, warnings, err := bmv2.Compile(t.Context(), filepath.Join(dir, "mine.p4"), "-DHOPSIGHT_FLOWS=4")
	if must(t, err); warnings != "" {
		t.Error(warnings)
	}
	random := rand.New(rand.NewPCG(1, 1))

	t.Run("has telemetry", func(t *testing.T) {
		b, told := newBench(t, mine, psa.Links{}, nil), newDiary()
		b.inspect(told)
		ip := shape{network: there, proto: tcp, dport: 443, payload: 40}.bytes(random)
		tagged := b.pass(edgeIn, coreOut, ip)
		if got := b.pass(coreOut, edgeIn, tagged); tagOf(tagged) == nil || !bytes.Equal(got, ip) || len(told.arrivals) != 1 {
			t.Errorf("%x went out as %x and came back as %x", ip, tagged, got)
		}
		b.send(edgeIn, shape{network: there, proto: tcp, dport: 23, payload: 40}.bytes(random))
		b.until("the drop", func() bool { return len(told.drops) > 0 && told.drops[0].Reason == "firewall rule" })
	})

	t.Run("harms no packet when its tables are full", func(t *testing.T) {
		b, source, tagged := newBench(t, mine, psa.Links{}, nil), upstream(), 0
		b.inspect(newDiary())
		for sport := range uint16(50) {
			ip := shape{network: there, proto: udp, sport: sport, payload: 20}.bytes(random)
			if !bytes.Equal(b.pass(edgeIn, coreOut, ip), ip) {
				tagged++
			}
			if sent, _ := source.Source(slices.Clone(ip), 0); !bytes.Equal(b.pass(coreOut, edgeIn, sent), ip) {
				t.Fatal("a packet kept its tag")
			}
		}
		// On a machine that stalls for a slot's lifetime, more find room.
		if b.ReadPorts(nil); tagged < 4 || tagged > 12 || b.Uncounted() > 46 || b.Uncounted() < 38 {
			t.Errorf("with room for 4 flows of 50, %d were tagged and %d uncounted", tagged, b.Uncounted())
		}
		if b.Unmeasured() != uint64(50-tagged) {
			t.Errorf("%d of 50 were tagged, and %d counted as unmeasured", tagged, b.Unmeasured())
		}
	})
}
