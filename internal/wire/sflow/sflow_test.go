package sflow

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// mixed holds an unknown sample, a notice with a bad record, a notice with a
// header and an ACL, and a flow sample of a discarded packet.
var mixed = testenv.Hex(`00000005 00000001 0a000001 00000000 00000009 000003e8 00000004
	00000063 00000004 00000000
	00000005 00000028 00000001 00000000 00000001 00000000 00000001 00000000 00000102 00000001 0000040c 00000004
	00000005 00000054 00000002 00000000 00000001 00000003 00000004 00000000 00000102 00000002
		00000001 00000014 0000000b 00000040 00000004 00000002 45000000
		0000040d 00000010 00000007 00000003 77656200 00000001
	00000001 00000020 00000003 00000005 00000400 00001000 00000000 00000005 40000103 00000000`)

func samples(t *testing.T, b []byte) (d Datagram, out []Sample, errs []error) {
	t.Helper()
	if err := d.Parse(b); err != nil {
		t.Fatal(err)
	}
	for d.More() {
		var s Sample
		if err := d.Next(&s); err != nil {
			errs = append(errs, err)
		} else {
			out = append(out, s)
		}
	}
	return d, out, errs
}

func TestOneBadSampleSpoilsNoOther(t *testing.T) {
	d, got, errs := samples(t, mixed)
	want := []Sample{{Format: 99}, {
		Format: DropNotice, Dropped: true, Reason: 258, Seq: 2, SourceIndex: 1, Rate: 1, Missed: 3, In: 4,
		HeaderProto: HeaderIPv4, FrameLength: 64, Header: []byte{0x45, 0}, HasACL: true, ACLNumber: 7, ACLName: []byte("web"),
	}, {Format: FlowSample, Dropped: true, Reason: NoBuffer, Seq: 3, SourceIndex: 5, Rate: 1024, In: 5}}
	if !reflect.DeepEqual(got, want) || !slices.Equal(errs, []error{ErrShortRecord}) || d.Agent.String() != "10.0.0.1" || d.Seq != 9 {
		t.Errorf("got %+v, %v from %+v", got, errs, d)
	}
	if _, got, errs = samples(t, mixed[:len(mixed)-1]); len(got) != 2 || !errors.Is(errs[1], ErrShort) {
		t.Errorf("a cut-off datagram gave %d samples and %v", len(got), errs)
	}
	var s Sample
	allocs := testing.AllocsPerRun(10, func() {
		for _ = d.Parse(mixed); d.More(); {
			_ = d.Next(&s)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestTelegrafsNoticeAfterAnUnknownSample(t *testing.T) {
	b, err := os.ReadFile(testenv.Shared(t, "data/captures/sflow-drop-egress-queue.bin"))
	if err != nil {
		t.Fatal(err)
	}
	d, got, errs := samples(t, slices.Concat(b[:24], testenv.Hex("00000002 00000063 00000004 00000000"), b[28:]))
	want := Sample{Format: DropNotice, Dropped: true, Reason: 1, Seq: 2, SourceIndex: 1, Rate: 1, Missed: 256, In: 1, Out: 2, HasQueue: true, Queue: 42}
	if !reflect.DeepEqual(got, []Sample{{Format: 99}, want}) || errs != nil || !slices.Equal(d.Append(nil, want), b) {
		t.Errorf("got %+v, %v; encoded %x", got, errs, d.Append(nil, want))
	}
}

func TestAReportIsNotSFlow(t *testing.T) {
	// A report 0.5 with hw_id 5 and sequence number 1.
	b := testenv.Hex("00000005 00000001 00000064 020000000002 020000000001 0800 4500001c")
	if err := new(Datagram).Parse(b); !errors.Is(err, ErrNotSFlow) {
		t.Errorf("got %v", err)
	}
}

func TestReasonsKeepTheirNumber(t *testing.T) {
	if known, unknown := Reason(258).String(), Reason(999).String(); known != "ACL deny (258)" || unknown != "unknown reason (999)" {
		t.Errorf("got %q and %q", known, unknown)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(mixed)
	f.Fuzz(func(t *testing.T, b []byte) {
		if new(Datagram).Parse(b) != nil {
			return
		}
		d, notices, _ := samples(t, b)
		notices = slices.DeleteFunc(notices, func(s Sample) bool { return s.Format != DropNotice })
		if _, again, errs := samples(t, d.Append(nil, notices...)); errs != nil || len(notices) > 0 && !reflect.DeepEqual(again, notices) {
			t.Errorf("%+v came back as %+v, %v", notices, again, errs)
		}
	})
}
