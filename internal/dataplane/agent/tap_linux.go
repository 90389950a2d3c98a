package agent

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/agent/tap"
	"github.com/hopsight/hopsight/internal/model"
)

// fringe is how far apart nodes may begin or end a mark, with a packet's time between them.
const fringe = int64(250 * time.Millisecond)

// tapProgram is the eBPF half of mirroring.
type tapProgram struct {
	tap.TapObjects
	tapped map[uint32]tap.TapPort
	// marks and their names go by their place in the program's table.
	marks [config.MaxMarkRules]tap.TapMark
	names [config.MaxMarkRules]string
	// edges is when the latest marks began and end.
	edges atomic.Pointer[[]int64]
}

func loadTap() (*tapProgram, error) {
	t := &tapProgram{}
	if err := tap.LoadTapObjects(&t.TapObjects, &ebpf.CollectionOptions{Cache: typeCache}); err != nil {
		return nil, explainLoad(err)
	}
	return t, nil
}

func (t *tapProgram) configure(m config.Mirrors) error {
	return t.Settings.Set(&tap.TapSettings{
		Cost: uint64(time.Second) / uint64(m.Rate), Sample: m.Sample, DebugBit: uint32(m.DebugBit), Truncate: uint32(m.Truncate),
		Connections: uint32(flag(!m.NoConnections)), Protocols: uint32(flag(!m.NoProtocols)),
	})
}

func (t *tapProgram) setPorts(ports map[uint32]tap.TapPort) error {
	if maps.Equal(ports, t.tapped) {
		return nil
	}
	for ifindex := range t.tapped {
		if _, kept := ports[ifindex]; !kept {
			_ = t.Ports.Delete(ifindex)
		}
	}
	for ifindex, port := range ports {
		if err := t.Ports.Put(ifindex, &port); err != nil {
			return fmt.Errorf("write the mirrored ports: %w", err)
		}
	}
	t.tapped = ports
	return nil
}

// mark has the matches copied until a time, in place of any mark of that name.
// The program reads the clock itself, so a mark ends even if this process hangs.
func (t *tapProgram) mark(name string, matches []model.Match, now, until int64) error {
	var free []int
	for i, m := range t.marks {
		if t.names[i] == name || m.Until <= uint64(now) {
			free = append(free, i)
		}
	}
	if len(free) < len(matches) {
		return fmt.Errorf("the mark needs %s, and other marks leave %d of %d", model.Plural(len(matches), "rule"), len(free), len(t.marks))
	}
	t.noteEdges(now, until)
	for n, i := range free {
		t.marks[i], t.names[i] = tap.TapMark{}, ""
		if n < len(matches) {
			t.marks[i], t.names[i] = tapMark(matches[n], until), name
		}
	}
	return t.writeMarks()
}

func (t *tapProgram) noteEdges(now, until int64) {
	edges := []int64{now, until}
	for _, m := range t.marks {
		edges = append(edges, int64(m.Until))
	}
	if old := t.edges.Load(); old != nil {
		edges = append(edges, (*old)[:min(len(*old), 2)]...)
	}
	t.edges.Store(&edges)
}

// inFringe reports whether a mark was beginning or ending at a time. Any goroutine may call it.
func (t *tapProgram) inFringe(at int64) bool {
	edges := t.edges.Load()
	return edges != nil && slices.ContainsFunc(*edges, func(edge int64) bool { return edge-fringe <= at && at <= edge+fringe })
}

func (t *tapProgram) liftMarks() error {
	clear(t.marks[:])
	return t.writeMarks()
}

func (t *tapProgram) writeMarks() error {
	ends := make([]uint64, len(t.marks))
	for i := range t.marks {
		if err := t.Marks.Put(uint32(i), &t.marks[i]); err != nil {
			return fmt.Errorf("write the marks: %w", err)
		}
		ends[i] = t.marks[i].Until
	}
	return t.MarksUntil.Set(slices.Max(ends))
}

func tapMark(m model.Match, until int64) tap.TapMark {
	mark := tap.TapMark{Until: uint64(until)}
	*(*kernel.AgentRule)(unsafe.Pointer(&mark.Rule)) = ruleOf(m) // both are made from bpf/rule.h
	return mark
}
