// Writes a whole Telemetry Report 2.0 about one packet: a postcard, a sink's
// INT-MD stack, or a drop. The exporter only puts it in a UDP datagram.

#define HS_BUDGET_SHIFT 27 // 134 ms
// Reports about single packets are numbered apart from the exporter's, whose hw_id is 0.
#define HS_HW_ID 6w1
// The record's kind, the report's headers, and this hop's metadata.
#define HS_REPORT_WORDS 10

#define HS_QUOTE(header, words) if (header.isValid()) { HS_WRITE(letter, words, header.bits) }

control HsReport(in hopsight_headers_t hs, in hopsight_metadata_t m, in hs_settings_t settings, in hs_hop_t hop,
                 inout hs_letter_t letter) {
    Register<bit<32>, bit<32>>(1) next_sequence;
    Register<bit<64>, bit<32>>(1) spending; // the period, and the reports in it
    bit<32> sequence = 0;
    bit<64> spent = 0;

    // A report that is left out still takes a number, so that the collector
    // sees lost telemetry and not a lost packet.
    action take_number() {
        @atomic {
            sequence = next_sequence.read(0);
            next_sequence.write(0, sequence + 1);
            bit<64> period = (bit<32>) (hop.now >> HS_BUDGET_SHIFT) ++ 32w0;
            spent = spending.read(0);
            spent = spent + (period |-| spent) + 1;
            spending.write(0, spent);
        }
    }

    apply {
        take_number();
        if (spent[31:0] > settings.report_budget || letter.words + HS_REPORT_WORDS + m.parsed_words > HS_LETTER_WORDS) {
            return;
        }
        // Ports, hop latency and ingress time; or for a drop, ports, ingress time and the reason.
        bit<8> flags = hop.contended ? 8w0x60 : 8w0x20;
        bit<16> present = 0x6800;
        bit<96> measured = hs_latency(hop.delay) ++ hs.bridge.entered;
        if (hs.bridge.dropped == 1) {
            flags = 0xa0;
            present = 0x4801;
            measured = hs.bridge.entered ++ 8w0 ++ hs.bridge.drop_reason ++ 16w0;
        }
        HS_WRITE(letter, HS_REPORT_WORDS, HS_REPORT ++ 24w0 ++
                 4w2 ++ HS_HW_ID ++ sequence[21:0] ++ settings.node ++
                 4w1 ++ (4 + (bit<4>) m.v6) ++ (bit<8>) (6 + m.parsed_words) ++ 8w4 ++ flags ++ present ++ 48w0 ++
                 hs.bridge.in_port ++ hs.bridge.out_port ++ measured)

        if (hs.ipv4.isValid()) {
            HS_WRITE(letter, 5, hs.ipv4.version ++ hs.ipv4.ihl ++ hs.ipv4.tos ++ hs.ipv4.length ++ hs.ipv4.id ++ hs.ipv4.flags ++
                     hs.ipv4.fragment ++ hs.ipv4.ttl ++ hs.ipv4.proto ++ hs.ipv4.checksum ++ hs.ipv4.src ++ hs.ipv4.dst)
            HS_QUOTE(hs.options8, 8) HS_QUOTE(hs.options4, 4) HS_QUOTE(hs.options2, 2) HS_QUOTE(hs.options1, 1)
        } else {
            HS_WRITE(letter, 10, hs.ipv6.version ++ hs.ipv6.traffic_class ++ hs.ipv6.flow_label ++ hs.ipv6.payload_length ++
                     hs.ipv6.next_header ++ hs.ipv6.hop_limit ++ hs.ipv6.src ++ hs.ipv6.dst)
        }
        if (hs.int_md.isValid()) {
            HS_WRITE(letter, 6, hs.tag.src_port ++ hs.tag.dst_port ++ hs.tag.length ++ hs.tag.checksum ++
                     hs.tag.kind ++ hs.tag.npt ++ hs.tag.words ++ hs.tag.version ++ hs.tag.generation ++ hs.tag.proto ++
                     hs.int_md.version ++ hs.int_md.discard ++ hs.int_md.exceeded ++ hs.int_md.over_mtu ++ hs.int_md.reserved ++
                     hs.int_md.hop_words ++ hs.int_md.remaining ++ hs.int_md.instructions ++ hs.int_md.domain)
            if (hs.stack64.isValid()) {
                HS_WRITE(letter, 32, hs.stack64.bits[2047:1024])
                HS_WRITE(letter, 32, hs.stack64.bits[1023:0])
            }
            HS_QUOTE(hs.stack32, 32) HS_QUOTE(hs.stack16, 16) HS_QUOTE(hs.stack8, 8)
            HS_QUOTE(hs.stack4, 4) HS_QUOTE(hs.stack2, 2) HS_QUOTE(hs.stack1, 1)
        }
        HS_QUOTE(hs.transport, 1) HS_QUOTE(hs.transport4, 4) HS_QUOTE(hs.transport2, 2) HS_QUOTE(hs.transport1, 1)
    }
}
