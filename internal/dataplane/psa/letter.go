package psa

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// The kinds of record in a letter, from p4/hopsight/constants.p4.
const (
	recordSending = 1 + iota
	recordStep
	recordSinkBegan
	recordSink
	recordDrop
	recordTrial
	recordPort
	recordReport
)

// recordWords has each kind's size. A report runs to the letter's end, and has at least this.
var recordWords = [...]int{
	recordSending: 11, recordStep: 3, recordSinkBegan: 13, recordSink: 65, recordDrop: 13, recordTrial: 7, recordPort: 14, recordReport: 10,
}

// The program's numbers for drops.
const (
	dropTTL       = 26
	dropQueue     = 71
	dropOutOfHops = 255
	noPort        = 0xffff
)

var dropReasons = map[uint8]string{
	0: "dropped by the P4 program", dropTTL: "TTL expired", 29: "no route", dropQueue: "queue full", 80: "firewall rule",
	254: "brought a tag from outside the domain", dropOutOfHops: "out of hops",
}

// recipient takes what letters say. Arguments are valid only during the call.
type recipient interface {
	register.Listener
	// report takes a whole Telemetry Report 2.0.
	report(payload []byte)
	// trial tells that an agent's trial has arrived.
	trial(nonce []byte, answerTo netip.Addr)
}

// nextRecord takes a record off the front of a letter, and returns what follows its kind.
func nextRecord(letter *fields) (kind uint8, body fields, err error) {
	if len(*letter) == 0 {
		return 0, nil, errShort
	}
	kind = (*letter)[0]
	switch {
	case kind == 0 || int(kind) >= len(recordWords):
		return 0, nil, fmt.Errorf("it has a record of the unknown kind %d", kind)
	case len(*letter) < 4*recordWords[kind]:
		return 0, nil, errShort
	case kind == recordReport:
		return kind, letter.take(len(*letter))[1:], nil
	}
	return kind, letter.take(4 * recordWords[kind])[1:], nil
}

// deliver passes on the records of a letter that was written at now.
func deliver(letter fields, now int64, to recipient) error {
	for len(letter) > 0 {
		kind, r, err := nextRecord(&letter)
		if err != nil {
			return err
		}
		switch kind {
		case recordSending:
			r.take(3)
			to.Sending(now, new(r.key().Flow))
		case recordStep:
			r.take(1)
			step := pathwise.Step{Source: r.u16()}
			step.Hops, step.Path = r.place()
			step.In, step.Out = uint32(r.u16()), uint32(r.u16())
			to.Stepped(now, &step)
		case recordSinkBegan:
			events, key := r.arrival()
			reg := register.Sink{Born: now, Last: now}
			reg.Before, reg.BeforeBytes = r.u32(), r.u32()
			reg.High, reg.HighBytes = reg.Before, reg.BeforeBytes
			to.Arrived(now, &key, &reg, events)
		case recordSink:
			events, key := r.arrival()
			var reg register.Sink
			if err := r.sink(&reg); err != nil {
				return err
			}
			to.Arrived(now, &key, &reg, events)
		case recordDrop:
			drop, ago := r.drop()
			to.Dropped(now-ago, &drop)
		case recordTrial:
			r.take(3)
			to.trial(r.take(8), netip.AddrFrom16([16]byte(r)).Unmap())
		case recordReport:
			to.report(r[3:])
		}
	}
	return nil
}

func (r *fields) arrival() (register.Events, pathwise.Key) {
	return register.Events(r.take(3)[0]), r.key()
}

// sink reads HS_SINK_TOTALS and HS_SINK_SLICE.
func (r *fields) sink(into *register.Sink) error {
	*into = register.Sink{
		Born: r.time(), Last: r.time(), Received: r.u64(), ReceivedBytes: r.u64(),
		Marks: pathwise.Marks{High: r.u32(), HighBytes: r.u32(), Before: r.u32(), BeforeBytes: r.u32(), Filled: r.u32(), FilledBytes: r.u32()},
		Slice: register.Slice{
			First: r.time(), DelaySum: r.u64(), Bytes: uint64(r.u32()), Number: r.u32(), Contended: r.u32(), Min: r.u32(), Max: r.u32(),
		},
	}
	s := &into.Slice
	s.Hops, s.Path = r.place()
	s.Packets, s.Used, s.Events, s.WorstHop, s.WorstDelay = uint32(r.u16()), r.u8(), register.Events(r.u8()), r.u8(), r.u8()
	flags := r.u8()
	s.Unseen, s.Exhausted, s.Revision = flags&1, flags>>1&1, r.u8()
	for i := range slices.Backward(s.Late[:]) {
		s.Late[i] = uint32(r.u16())
	}
	if s.Used > register.Slots {
		return fmt.Errorf("a slice has %d bins", s.Used)
	}
	// The lanes in use come last, the oldest first.
	unused := 2 * (register.Slots - int(s.Used))
	bins, counts := fields(r.take(2 * register.Slots)[unused:]), fields(r.take(2 * register.Slots)[unused:])
	var sum uint32
	for i := range s.Used {
		s.Bins[i], s.Counts[i] = bins.u16()-1, counts.u16()
		if sum += uint32(s.Counts[i]); s.Bins[i] >= pathwise.BinCount {
			return fmt.Errorf("a slice has the unknown bin %d", s.Bins[i])
		}
	}
	if sum != s.Packets {
		return errors.New("a slice's bins do not add up to its packets")
	}
	return nil
}

// drop reads a drop, and how long before the letter it was.
func (r *fields) drop() (d register.Drop, ago int64) {
	code := r.u8()
	if d.Port = uint32(r.u16()); d.Port == noPort {
		d.Port = pathwise.NoPort
	}
	if d.Reason = dropReasons[code]; d.Reason == "" {
		d.Reason = fmt.Sprintf("%s, for reason %d", dropReasons[0], code)
	}
	d.Count = uint64(r.u32())
	switch code {
	case dropQueue:
		d.Class = pathwise.QueueDrop
		return d, int64(r.u32())
	case dropTTL:
		d.Class = pathwise.ExpiredDrop
	case dropOutOfHops:
		d.Class = pathwise.OutOfHops
	}
	d.Hops, d.Path = r.place()
	// Where other keys have a generation, this says whether the flow is known.
	key := r.key()
	if d.Source, d.HasFlow = key.Source, key.Generation != 0; d.HasFlow {
		d.Flow = key.Flow
	}
	return d, 0
}
