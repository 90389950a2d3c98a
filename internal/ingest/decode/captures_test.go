package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

func decodeCapture(t *testing.T, name string, nodes ...config.Node) *rig {
	t.Helper()
	in, err := source.Open([]string{testenv.Shared(t, "data/captures/"+name)}, nil, func(text string) { t.Error(text) })
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	for r := newRig(nodes...); ; {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return r.done()
		} else if err != nil {
			t.Fatal(err)
		}
		r.Frame(frame)
	}
}

type object = map[string]any

func parseJSON(t *testing.T, data []byte, v any) {
	t.Helper()
	dec := json.NewDecoder(strings.NewReader(string(data)))
	dec.UseNumber()
	if err := dec.Decode(v); err != nil {
		t.Fatal(err)
	}
}

// same checks the keys of want that names lists, under our names for them.
func same(t *testing.T, got, want any, names ...string) {
	t.Helper()
	ours, _ := got.(object)
	theirs, _ := want.(object)
	for _, name := range names {
		their, our, renamed := strings.Cut(name, "=")
		if !renamed {
			our = their
		}
		if v, ok := theirs[their]; ok && (ours[our] != nil || fmt.Sprint(v) != "0" || !strings.HasSuffix(our, "port")) {
			equal(t, name, fmt.Sprint(ours[our]), fmt.Sprint(v))
		}
	}
}

func TestPublicCaptures(t *testing.T) {
	data, err := os.ReadFile(testenv.Shared(t, "data/captures/expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	var all []struct {
		File      string
		Packets   uint64
		Telemetry uint64 `json:"telemetry_packets"`
		First     object `json:"first_telemetry"`
		Totals    object
	}
	parseJSON(t, data, &all)
	for _, want := range all {
		t.Run(want.File, func(t *testing.T) {
			r := decodeCapture(t, want.File)
			got := r.Totals()
			equal(t, "packets, records, rejected, lost", [4]uint64{got.Packets, got.Records, got.Rejected, got.RecordsLost}, [4]uint64{want.Packets, want.Telemetry})
			if want.First != nil && len(r.records) > 0 {
				checkFirst(t, r.records[0], want.First)
			}
			if want.Totals["per_node"] != nil {
				checkTotals(t, r.records, want.Totals)
			}
		})
	}
}

func checkFirst(t *testing.T, rec *Record, want object) {
	var got object
	data, _ := json.Marshal(rec)
	parseJSON(t, data, &got)
	same(t, got, want, "frame")
	same(t, got, want["report"], "node_id=reporter", "hw_id", "seq")
	same(t, got, want["outer"], "src=from")
	same(t, got["flow"], want["flow"], "src", "dst", "sport", "dport")
	if flow, _ := want["flow"].(object); flow["proto"] != nil {
		proto, _ := model.ParseProto(rec.Flow.Proto)
		equal(t, "proto", fmt.Sprint(proto), fmt.Sprint(flow["proto"]))
	}
	same(t, got["int"], want["int"], "bitmap", "hop_ml", "remaining_hops", "reserved16=seq")
	same(t, got, want["mirror"], "gre_seq=seq")
	same(t, got["details"], want["mirror"], "gre_key", "session_id", "vlan", "index", "timestamp", "frame_type", "hw_id", "granularity", "platform_id")
	same(t, got["details"], want["flow"], "ethertype", "vlans=frame_vlans")
	same(t, got["details"], want["ioam"], "namespace", "ioam_type", "trace_type", "flow_id")
	same(t, got, want["sflow"], "agent=reporter", "datagram_seq=seq")
	same(t, got["details"], want["sflow"], "sub_agent", "uptime_ms", "sample_seq", "source_index", "drops", "egress_queue")
	for _, key := range []string{"intsight_report", "intsight_telemetry"} {
		fields, _ := want[key].(object)
		for name := range fields {
			same(t, got["details"], fields, name)
		}
	}
	if intended, ok := want["if_bitmap_cc00"].(object); ok {
		want = intended
	}
	if path, ok := want["path"].([]any); ok && len(path) != len(rec.Hops) {
		t.Fatalf("%d hops, want %v", len(rec.Hops), path)
	}
	latencies, _ := want["hop_latencies"].([]any)
	for i, latency := range latencies {
		equal(t, "latency", fmt.Sprint(*rec.Hops[i].Latency), fmt.Sprint(latency))
	}
	hops, _ := want["hops"].([]any)
	for i, hop := range hops {
		same(t, got["hops"].([]any)[i], hop, "node_id=node", "in_port=in", "out_port=out", "egress_port=out", "hop_latency=latency",
			"queue_id", "queue_occupancy=queue", "ingress_ts", "egress_ts", "l2_in_port=l2_in", "l2_out_port=l2_out", "tx_util")
	}
}

func checkTotals(t *testing.T, records []*Record, want object) {
	paths, sums := map[string]int{}, map[string]uint64{}
	for _, rec := range records {
		var path []string
		for _, h := range rec.Hops {
			path = append(path, h.Node)
			sums[h.Node] += *h.Latency
		}
		paths[strings.Join(path, ">")]++
	}
	equal(t, "paths", fmt.Sprint(paths), fmt.Sprint(want["paths"]))
	for node, totals := range want["per_node"].(object) {
		same(t, object{"latency_sum": sums[node]}, totals, "latency_sum")
	}
}

func TestUnitsOfRealSenders(t *testing.T) {
	for name, want := range map[string]string{
		"report20-int21md-3hop-a.pcapng": "1:1.211ms 2:858µs 3:1.329ms",
		"report10-int10-4hop-a.pcap":     "1:385.699ms 2:2.165ms 3:819µs 4:22.948ms",
		"bmv2-geant-int10.pcap":          "1:1.123ms 2:576µs 3:1.216ms",
		"report20-intmx-s1.pcap":         "1:-",
	} {
		t.Run(name, func(t *testing.T) {
			r := decodeCapture(t, name)
			equal(t, "first delays", delays(&r.sightings[0]), want)
			equal(t, "sightings", uint64(len(r.sightings)), r.Totals().Records)
			for _, s := range r.sightings {
				for _, h := range s.Hops {
					if len(s.Hops) > 1 && (h.Delay < 100*time.Microsecond || h.Delay > time.Second) {
						t.Fatalf("bmv2 cannot take %s", delays(&s))
					}
				}
			}
			equal(t, "an uptime is flagged", strings.Contains(r.findings(), "uptime"), !strings.Contains(name, "int21md"))
		})
	}
}

func TestConfigOverrulesARealSender(t *testing.T) {
	r := decodeCapture(t, "report20-int21md-3hop-a.pcapng", config.Node{ID: model.NodeID(2), LatencyUnit: time.Nanosecond})
	equal(t, "delays", delays(&r.sightings[0]), "1:1.211ms 2:858ns 3:1.329ms")
	r = decodeCapture(t, "report10-int10-4hop-a.pcap", config.Node{ID: model.NodeID(4), Profile: "geant"})
	equal(t, "layout", r.records[0].INT.Layout, "geant")
}

func TestRealPostcardsShareAFingerprint(t *testing.T) {
	first := decodeCapture(t, "report20-intmx-s1.pcap").only(t)
	equal(t, "fingerprint", decodeCapture(t, "report20-intmx-s3.pcap").only(t).Packet, first.Packet)
	equal(t, "length", first.Length, 42)
}
