// The parsers: what a frame is depends on where it comes from.

#define HS_TAKE(count, words, header) \
    if (((count) & words) != 0) { pkt.extract(header); m.parsed_words = m.parsed_words + words; }

// PSA does not clear metadata.
#define HS_CLEAR(m) m = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, HS_NO_PORT, HS_TAG_NONE, 0, 0, 0};

parser HopsightIngressParser(packet_in pkt, in bit<16> ether_type, out hopsight_headers_t hs, out hopsight_metadata_t m,
                             in psa_ingress_parser_input_metadata_t istd) {
    bit<32> left;
    bit<8> run;

    state start {
        HS_CLEAR(m)
        transition select((PortIdUint_t) istd.ingress_port, ether_type) {
            (HOPSIGHT_EXPORTER_PORT, HS_ETHER_EXPORTER): ask;
            default: traffic;
        }
    }
    state ask {
        pkt.extract(hs.ask);
        transition accept;
    }
#include "packet_states.p4"
    state parsed {
        transition accept;
    }
}

parser HopsightEgressParser(packet_in pkt, in bit<16> ether_type, out hopsight_headers_t hs, out hopsight_metadata_t m,
                            in psa_egress_parser_input_metadata_t istd) {
    bit<32> left;
    bit<8> run;
    bit<32> spare_words;

    state start {
        HS_CLEAR(m)
        transition select(istd.packet_path, (PortIdUint_t) istd.egress_port, ether_type) {
            (PSA_PacketPath_t.CLONE_E2E, HOPSIGHT_EXPORTER_PORT, HS_ETHER_IPV4): empty_ipv4;
            (PSA_PacketPath_t.CLONE_E2E, HOPSIGHT_EXPORTER_PORT, HS_ETHER_IPV6): empty_ipv6;
            (PSA_PacketPath_t.CLONE_E2E, _, _): traffic;
            (PSA_PacketPath_t.CLONE_I2E, _, _): traffic;
            default: bridge;
        }
    }

    // A clone to the exporter only carries a letter. PSA cannot truncate, but a parser can skip.
    state empty_ipv4 {
        pkt.advance(8 * (bit<32>) pkt.lookahead<bit<32>>()[15:0]);
        transition accept;
    }
    state empty_ipv6 {
        pkt.advance(8 * (40 + (bit<32>) pkt.lookahead<bit<48>>()[15:0]));
        transition accept;
    }

    state bridge {
        pkt.extract(hs.bridge);
        transition select(hs.bridge.asked) {
            1: ask;
            default: traffic;
        }
    }
    state ask {
        pkt.extract(hs.ask);
        transition accept;
    }

#include "packet_states.p4"
    state parsed {
        transition select(hs.transport.isValid() && m.tag != HS_TAG_PATHWISE) {
            true: quote;
            default: accept;
        }
    }
    // A report quotes 32 bytes of the transport header and what follows.
    state quote {
        spare_words = (m.length >> 2) - (bit<32>) m.parsed_words;
        if (spare_words > 7) {
            spare_words = 7;
        }
        HS_TAKE(spare_words, 4, hs.transport4)
        HS_TAKE(spare_words, 2, hs.transport2)
        HS_TAKE(spare_words, 1, hs.transport1)
        transition accept;
    }
}
