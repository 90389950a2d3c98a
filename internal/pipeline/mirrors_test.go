package pipeline

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/match"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// copier makes the copies of TCP flows that cross three nodes of 16 leaves and
// 4 spines, mirrored as they enter each and as they leave the last.
type copier struct {
	nodes            [20]*match.Node
	flows, perSecond int
	// loseOne is how many copies there are to each that is lost, or 0.
	loseOne       uint64
	packets       int
	copies        uint64
	inner, copied []byte
	frame         model.Frame
}

func newCopier(flows, copiesPerSecond int, loseOne uint64) *copier {
	c := &copier{flows: flows, perSecond: copiesPerSecond / 4, loseOne: loseOne}
	for i := range c.nodes {
		c.nodes[i] = match.NewNode(config.Mirrors{Truncate: 128, Rate: 10_000_000})
	}
	return c
}

func address(n int) model.Addr { return model.Addr4(binary.BigEndian.AppendUint32(nil, uint32(n))) }

// next passes on the copies of one more packet.
func (c *copier) next(emit func(*model.Frame)) {
	flow := int(model.Mix(uint64(c.packets), 7) >> 20 % uint64(c.flows))
	from := flow % 16
	to := (from + 1 + flow/16%15) % 16
	at := model.Time(1767579240 * time.Second).Add(time.Duration(c.packets) * time.Second / time.Duration(c.perSecond))
	c.packets++
	for hop, node := range [...]int{from, 16 + flow/240%4, to, to} {
		ip := packet.IP{Src: address(10<<24 | from<<16 | flow&0xff), Dst: address(10<<24 | to<<16 | flow>>8&0xff), Proto: packet.ProtoTCP, TTL: uint8(64 - hop)}
		c.inner = packet.AppendIP(packet.AppendEthernet(c.inner[:0], packet.MAC{2}, packet.MAC{2}, packet.EtherIPv4), &ip, 1000)
		c.inner = append(packet.AppendTCP(c.inner, &packet.TCP{SrcPort: uint16(32768 + flow), DstPort: 443, Seq: uint32(c.packets), Flags: 0x10}), make([]byte, 74)...)
		c.copied, _ = c.nodes[node].Copy(c.copied[:0], c.inner, 1034, hop == 3, int64(at))
		if c.loseOne > 0 && model.Mix(uint64(c.packets)*4+uint64(hop), 9)>>20%c.loseOne == 0 {
			continue
		}
		c.copies++
		data := packet.AppendFrame(c.frame.Data[:0], &packet.IP{Src: address(198<<24 | node), Dst: address(199 << 24), Proto: packet.ProtoGRE}, c.copied)
		c.frame = model.Frame{Time: at, Link: packet.LinkEthernet, Data: data, Length: uint32(len(data))}
		emit(&c.frame)
	}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// BenchmarkMirrorsFromFile runs all of analyze, from a pcap file to incidents,
// on three million copies of 1,000 flows that came at a million a second.
func BenchmarkMirrorsFromFile(b *testing.B) {
	for _, c := range []struct {
		name    string
		loseOne uint64
	}{{"whole", 0}, {"3%-lost", 33}} {
		b.Run(c.name, func(b *testing.B) {
			path, copies := filepath.Join(b.TempDir(), "mirrors.pcap"), newCopier(1000, 1e6, c.loseOne)
			f, err := os.Create(path)
			w := source.NewWriter(f)
			for err == nil && copies.copies < 3e6 {
				copies.next(func(f *model.Frame) { err = errors.Join(err, w.Write(f.Time, f.Data)) })
			}
			if err = errors.Join(err, w.Flush(), f.Close()); err != nil {
				b.Fatal(err)
			}
			start := testenv.CPUTime()
			for b.Loop() {
				r, err := Analyze(b.Context(), []string{path}, Options{Config: everything()})
				if err != nil || r.Summary.Packets < uint64(copies.packets)-10 || r.Summary.Packets > uint64(copies.packets) || len(r.Incidents) > 0 {
					b.Fatalf("of %d packets: %+v, %v", copies.packets, r, err)
				}
			}
			b.ReportMetric(float64(b.N)*float64(copies.copies)/(testenv.CPUTime()-start).Seconds(), "copies/cpu-s")
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			b.ReportMetric(float64(stats.HeapSys)/1e6, "peak-heap-MB")
		})
	}
}

func TestMirrorsNeedNoMoreMemoryAsTheyGoOn(t *testing.T) {
	e, c := NewEngine(Options{Config: everything()}), newCopier(20, 800, 33)
	heapAfter := func(minutes int) uint64 {
		for range minutes * 60 * c.perSecond {
			c.next(e.Frame)
		}
		return liveHeap()
	}
	if early, late := heapAfter(4), heapAfter(8); late > early+512<<10 {
		t.Errorf("the heap grew from %d to %d bytes with the same 20 flows", early, late)
	}
	if r := e.Close(); r.Summary.Packets < uint64(c.packets)-3 || len(r.Incidents) > 0 {
		t.Errorf("%d of %d packets, and %d incidents", r.Summary.Packets, c.packets, len(r.Incidents))
	}
}
