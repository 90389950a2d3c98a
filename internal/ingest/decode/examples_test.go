package decode

import (
	"strings"
	"testing"
)

// The worked examples of the INT and Telemetry Report specifications, with
// their misprinted lengths corrected. Node n has queue occupancy 10n.
func TestWorkedExamples(t *testing.T) {
	const (
		stack2 = "00000002 00000014 00000001 0000000a"
		stack3 = "00000003 0000001e" + stack2
		md2    = "20000206 90000000 00000000" + stack2
		md3    = "20000205 90000000 00000000" + stack3
		mx     = "20000000 90000000 00000000"
		hops2  = "hop 1 node 1 queue 10 hop 2 node 2 queue 20"
		hops3  = hops2 + " hop 3 node 3 queue 30"

		// The queues of the way back, which a host of INT 0.5 adds for its peer.
		piggyback = "00011003 10000000 00000001 00000002 00000003"

		intPort  = 5555
		greINT   = "0000fe01"
		guest    = "45000028 00070000 40060000 0a0a0101 0a0a0202" + tcp
		inner    = macs + "0800" + guest
		workload = "10.10.1.1:1000 -> 10.10.2.2:2000 tcp"
		group    = "20000001 00000003"
	)
	for _, c := range []struct {
		name  string
		frame []byte
		hops  int
		want  []string
	}{
		{"2.1 MD over TCP", ipFrame(0x17, 6, tcp, "10070000", md2, "deadbeef"), 2, []string{"int-md-2.1", tcpFlow, hops2}},
		{"2.1 MX over TCP", ipFrame(0x17, 6, tcp, "30030000", mx, "deadbeef"), 0, []string{"int-mx-2.1", tcpFlow}},
		{"2.1 MD with a new UDP header", udpFrame(0, intPort, "18070006", md2, tcp), 2, []string{tcpFlow, hops2}},
		{"2.1 MX with a new UDP header", udpFrame(0, intPort, "38030006", mx, tcp), 0, []string{"int-mx-2.1", tcpFlow}},
		{"2.1 MD in UDP", udpFrame(0, intPort, "140707d0", md2, "deadbeef"), 2, []string{udpFlow, hops2}},
		{"2.1 MX in UDP", udpFrame(0, intPort, "340307d0", mx, "deadbeef"), 0, []string{"int-mx-2.1", udpFlow}},
		{"2.1 MX before IPsec", udpFrame(0, intPort, "38030004", mx, "4500002c 00000000 40330000 0a0a0101 0a0a0202 06040000 00000001 00000001"), 0, []string{"flow 10.10.1.1 -> 10.10.2.2 51"}},
		{"2.1 MD over GRE", ipFrame(0, 47, greINT, "18070800", md2, guest), 2, []string{"over gre", "flow " + workload, hops2}},
		{"2.1 MX over GRE", ipFrame(0, 47, greINT, "38030800", mx, guest), 0, []string{"int-mx-2.1 over gre", "flow " + workload}},
		{"2.1 MD over GRE with Ethernet", ipFrame(0, 47, "b000fe01 00000000 00000009 00000001 18076558", md2, inner), 2, []string{"flow " + workload, hops2}},
		{"2.1 MX over GRE with Ethernet", ipFrame(0, 47, greINT, "38036558", mx, inner), 0, []string{"int-mx-2.1 over gre", "flow " + workload}},
		{"2.1 MD over VXLAN-GPE", udpFrame(0, 4790, "0c000082 00000100 10090003", md3, inner), 3, []string{"over vxlan-gpe", workload, hops3}},
		{"2.1 MX over VXLAN-GPE", udpFrame(0, 4790, "0c000082 00000100 30030003", mx, inner), 0, []string{"int-mx-2.1 over vxlan-gpe", workload}},
		{"2.1 MD over Geneve", udpFrame(0, 6081, "0a006558 00000100 01030109", md3, inner), 3, []string{"over geneve", workload, hops3}},
		{"2.1 MD over Geneve, as printed", udpFrame(0, 6081, "09006558 00000100 01030109", md3, inner), 3, []string{workload, hops3}},
		{"2.1 MX over Geneve", udpFrame(0, 6081, "04006558 00000100 01030303", mx, inner), 0, []string{"int-mx-2.1 over geneve", workload}},
		{"2.1 source-inserted metadata", udpFrame(0, intPort, "38050006 20000000 9000abcd c0000000 0000000f 12345678", tcp), 0, []string{tcpFlow, "domain 0xabcd source metadata 0000000f12345678"}},
		{"2.1 source-only metadata", udpFrame(0, intPort, "18080006 20000105 80005453 80004000 00000002 00000001 00000009 a61af6b1 647d0000", tcp), 3, []string{tcpFlow, "a61af6b1647d0000", "hop 1 node 9 hop 2 node 1 hop 3 node 2"}},
		// The other examples of 2.0 have the bytes of those of 2.1.
		{"2.0 over Geneve, as printed", udpFrame(0, 6081, "09006558 00000100 00ab0109", md3, inner), 3, []string{workload, hops3}},
		{"2.0 over VXLAN-GPE", udpFrame(0, 4790, "0c000080 00000100 10090003", md3, inner), 3, []string{workload, hops3}},
		{"2.0 over Geneve, after another option", udpFrame(0, 6081, "0c006558 00000100 01020301 00000000 00ab0109", md3, inner), 3, []string{workload, hops3}},
		{"1.0 over TCP", ipFrame(0x17, 6, tcp, "01000700 10000206 90000000", stack2, "deadbeef"), 2, []string{"int-1.0", tcpFlow, hops2}},
		{"1.0 over VXLAN-GPE", udpFrame(0, 4790, "0c000008 00000100 01000903 10000205 90000000", stack3, inner), 3, []string{"int-1.0 over vxlan-gpe", workload, hops3}},
		{"1.0 over Geneve", udpFrame(0, 6081, "09006558 00000100 00ab0108 10000205 90000000", stack3, inner), 3, []string{"int-1.0 over geneve", workload, hops3}},
		{"0.5 over TCP", ipFrame(0x17, 6, tcp, "01000800 00021002 90000000", stack2, "0607d000"), 2, []string{"int-0.5", tcpFlow, hops2}},
		{"0.5 over VXLAN-GPE", udpFrame(0, 4790, "0c000005 00000100 01000905 00021003 90000000", stack3, "02000603", piggyback, inner), 3, []string{"int-0.5 over vxlan-gpe", workload, hops3}},
		{"0.5 over Geneve", udpFrame(0, 6081, "0f006558 00000100 00ab0108 00021003 90000000", stack3, "00ab0205", piggyback, inner), 3, []string{"int-0.5 over geneve", workload, hops3}},
		{"report with baseline metadata", sent(group, "140e0220 50000000 00000000 00010002 0000001e", ipTCP), 1, []string{"report-2.0", tcpFlow, "node 3 in 1 out 2 queue 30"}},
		{"report with domain data in TLVs", sent(group, "11130320 5000abcd 80000000 00010002 0000001e 11111111 00020007 22222222 33333333 200a0000", ipTCP), 1, []string{tcpFlow, "node 3 in 1 out 2 queue 30", "0xabcd bits 0x8000 11111111 2222222233333333"}},
		{"report with INT-MD", sent(group, "14170120 10000000 00000000 0000001e 45000050 00070000 40110000 0a000001 0a000002 03e815b3 003c0000 18070006", md2, tcp), 3, []string{tcpFlow, hops3}},
		{"report with INT-MD in VXLAN", sent("20000001 00000063 04210020 45000082 00000000 40110000 c0a80101 c0a80202 ddd515b3 006e0000 140912b5 20000205 c0000000 00000000",
			"00000003 00050006 00000002 00030004 00000001 00010002 08000000 00000100", inner, "0000"), 3,
			[]string{"node 99", "tunnel 192.168.1.1:56789 -> 192.168.2.2:4789 udp", "flow " + workload, "hop 1 node 1 in 1 out 2 hop 2 node 2 in 3 out 4 hop 3 node 3 in 5 out 6"}},

		// What the specifications allow without giving an example.
		{"probe marker", udpFrame(0, 2000, "aaaaaaaa bbbbbbbb 10070000", md2), 2, []string{udpFlow, hops2}},
		{"after TCP options", ipFrame(0x17, 6, strings.Replace(tcp, "5010", "6010", 1), "01010101 10070000", md2), 2, []string{tcpFlow, hops2}},
		{"before TCP options", ipFrame(0x17, 6, strings.Replace(tcp, "5010", "6010", 1), "10070000", md2, "01010101"), 2, []string{tcpFlow, hops2}},
		{"0.5 marked by port", udpFrame(0, intPort, "01000800 00021002 90000000", stack2, "1107d000"), 2, []string{udpFlow, hops2}},
		{"checksum complement and a reserved bit", inBand("100b0000 20000406 90410000 00000000 00000002 00000014 ffffffff 0000abcd 00000001 0000000a ffffffff 0000abcd"), 2, []string{hops2}},
		{"report 1.0 with all its fields", sent("1a3f8140 00000003 00000001 00000064 00010002 00000032 0500001e 00000096 05500000 00000007", ipUDP), 1, []string{"report-1.0", udpFlow, "node 3 in 1 out 2 latency 50 queue 30 ingress 100 egress 150", "ACL deny (80)"}},
		{"report 0.5 of a drop", sent("01800000 00000001 00000064 00000003 00010002 00470000", frameUDP), 1, []string{"report-0.5", udpFlow, "traffic manager (71)"}},
		{"report 2.0 to the end, with IPv6", sent(group, "15ff0120 20000000 00000000 00000064 60000000 00081140 20010db8 00000000 00000000 00000001 20010db8 00000000 00000000 00000002 03e807d0 00080000"), 1, []string{"[2001:db8::1]:1000 -> [2001:db8::2]:2000 udp", "latency 100"}},
		{"report 2.0 with no packet", sent(group, "10040240 50000000 00000000 00010002 0000001e"), 1, []string{"congested", "node 3 in 1 out 2 queue 30"}},
		{"report 2.0 with no individual header", sent("20000000 00000002", macs, "0800 455c0040 00070000 40110000 0a000001 0a000002 03e807d0 002c0000 10070000", md2), 2, []string{udpFlow, hops2}},
		{"host-int in flight", udpFrame(0, 33122, "03000900 00040201 cc000000 00000001 00030003 00000064 00000064 00000029 0607d000", tcp), 1, []string{"host-int", tcpFlow, "seq 41"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := decodeAll(c.frame)
			if len(r.records) != 1 {
				t.Fatalf("%d records, want 1", len(r.records))
			}
			equal(t, "hops", len(r.records[0].Hops), c.hops)
			contains(t, r.text(), c.want...)
		})
	}
}
