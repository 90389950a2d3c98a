// Everything from the IP header to the ports, and what passes between the switch and its exporter.

header hopsight_ipv4_t {
    bit<4> version;
    bit<4> ihl;
    bit<8> tos;
    bit<16> length;
    bit<16> id;
    bit<2> flags;
    bit<14> fragment; // "more fragments" and the offset
    bit<8> ttl;
    bit<8> proto;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header hopsight_ipv6_t {
    bit<4> version;
    bit<8> traffic_class;
    bit<20> flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<128> src;
    bit<128> dst;
}

// A run of n words is held in the headers that match the bits of n. Unlike a
// varbit, those can be read, and so quoted in a report.
header hs_words1_t { bit<32> bits; }
header hs_words2_t { bit<64> bits; }
header hs_words4_t { bit<128> bits; }
header hs_words8_t { bit<256> bits; }
header hs_words16_t { bit<512> bits; }
header hs_words32_t { bit<1024> bits; }
header hs_words64_t { bit<2048> bits; }
header hs_words128_t { bit<2048> first; bit<2048> second; }

// The UDP header and INT 2.1 shim that begin every tag.
header hs_tag_t {
    bit<16> src_port;
    bit<16> dst_port;
    bit<16> length;
    bit<16> checksum;
    bit<4> kind;
    bit<4> npt; // and two reserved bits
    bit<8> words; // after the shim
    bit<4> version; // of a path-wise header
    bit<4> generation;
    bit<8> proto;
}

header hs_pathwise_t {
    bit<16> source;
    bit<6> hops;
    bit<2> spare;
    bit<1> exhausted;
    bit<1> colour;
    bit<6> worst_hop;
    bit<8> worst_delay;
    bit<24> path;
    bit<32> delay;
    bit<32> contended;
    bit<32> packets;
    bit<32> bytes;
    bit<32> clock;
}

// A Linux agent tags packets only once its trials are answered.
header hs_trial_t {
    bit<32> growth;
    bit<64> nonce;
    bit<128> answer_to;
}

header hs_int_md_t {
    bit<4> version;
    bit<1> discard;
    bit<1> exceeded;
    bit<1> over_mtu;
    bit<12> reserved;
    bit<5> hop_words;
    bit<8> remaining;
    bit<16> instructions;
    bit<48> domain; // its id, instructions and flags
}

// What ingress tells egress. It is a header because bmv2 carries no other metadata across.
header hs_bridge_t {
    bit<64> entered; // ns
    bit<32> hash; // of the flow
    bit<32> turn; // numbers the packets put in one queue
    bit<16> in_port;
    bit<16> out_port;
    bit<16> mtu;
    bit<16> slot; // the flow's, as source
    bit<8> drop_reason;
    bit<1> asked;
    bit<1> dropped;
    bit<1> to_core;
    bit<1> trusted; // the tag came from the domain, or from this switch
    bit<1> watched;
    bit<1> own; // this switch is the destination's sink
    bit<1> counted; // slot is set
    bit<1> queued; // turn is set
}

// The exporter reads registers by sending this, and gets it back. What ingress
// keeps is filled in here, and what egress keeps follows in a letter.
header hs_ask_t {
    bit<8> kind;
    bit<8> found;
    bit<16> port;
    bit<32> id;
    bit<128> src;
    bit<128> dst;
    bit<16> src_port;
    bit<16> dst_port;
    bit<8> proto;
    bit<8> generation;
    bit<16> source;
    bit<384> counts;
}

// Begins each frame to the exporter.
header hs_envelope_t {
    bit<8> version;
    bit<6> spare;
    bit<1> answers; // the ask follows
    bit<1> posted; // the letter is from the outbox
    bit<16> words; // in the letter
    bit<32> session;
    bit<64> now;
    bit<32> number; // of a posted letter
    bit<16> waiting; // in the outbox
    bit<16> udp_port;
}

struct hopsight_headers_t {
    hs_bridge_t bridge;
    hs_envelope_t envelope;
    hs_ask_t ask;
    hs_words32_t letter32;
    hs_words16_t letter16;
    hs_words8_t letter8;
    hs_words4_t letter4;
    hs_words2_t letter2;
    hs_words1_t letter1;
    hs_words64_t letter64;

    hopsight_ipv4_t ipv4;
    hs_words8_t options8;
    hs_words4_t options4;
    hs_words2_t options2;
    hs_words1_t options1;
    hopsight_ipv6_t ipv6;

    hs_tag_t tag;
    hs_pathwise_t pathwise;
    hs_trial_t trial;
    hs_int_md_t int_md;

    // This switch's own INT-MD metadata.
    hs_words1_t hop_node;
    hs_words1_t hop_ports;
    hs_words1_t hop_latency;
    hs_words1_t hop_queue;
    hs_words2_t hop_ingress;
    hs_words2_t hop_egress;
    hs_words16_t hop_rest16;
    hs_words8_t hop_rest8;
    hs_words4_t hop_rest4;
    hs_words2_t hop_rest2;
    hs_words1_t hop_rest1;

    // That of the switches before.
    hs_words128_t stack128;
    hs_words64_t stack64;
    hs_words32_t stack32;
    hs_words16_t stack16;
    hs_words8_t stack8;
    hs_words4_t stack4;
    hs_words2_t stack2;
    hs_words1_t stack1;

    // The transport header's first word, and at egress up to seven more.
    hs_words1_t transport;
    hs_words4_t transport4;
    hs_words2_t transport2;
    hs_words1_t transport1;
}

// The parsers fill this in. The flow is that of the packet under any tag.
struct hopsight_metadata_t {
    bit<128> src; // IPv4 is mapped into IPv6
    bit<128> dst;
    bit<16> src_port;
    bit<16> dst_port;
    bit<8> proto;
    bit<8> ttl;
    bit<1> v6;
    bit<1> has_ports;
    // Unset on a fragment, behind an IPv6 extension header, and if the ports are cut off.
    bit<1> has_flow;
    // Of the IP packet with its tag, or 0 if it has no sound IP header.
    bit<32> length;

    // A program that drops a packet may say why, and at which port. In egress it must say why.
    bit<8> drop_reason;
    bit<16> drop_port;

    bit<4> tag;
    bit<32> tag_bytes;
    bit<32> header_bytes;
    bit<16> parsed_words;
}

// The key fields of a table that matches flows as the config does.
#define HOPSIGHT_FLOW_KEY(m) \
    m.v6 : ternary @name("v6"); \
    m.src : ternary @name("src"); \
    m.dst : ternary @name("dst"); \
    m.proto : ternary @name("proto"); \
    m.has_ports : ternary @name("has_ports"); \
    m.src_port : range @name("src_port"); \
    m.dst_port : range @name("dst_port");

// p4c's PSA back end has no local variables that are structs. It does split up
// one that holds another struct, so each such type has a member of this.
struct hs_split_t {}

// The settings that egress works by. Durations are ns.
struct hs_settings_t {
    bit<8> mode;
    bit<32> node;
    bit<32> session;
    bit<32> report_budget;
    bit<32> epoch;
    bit<32> long_queue;
    bit<8> long_queue_code;
    bit<32> unseen;
    bit<256> limits; // eight, with the tightest in the low bits
    bit<8> revision;
    hs_split_t split;
}

// One packet's way through the switch.
struct hs_hop_t {
    bit<64> now;
    bit<32> delay;
    bool contended;
    hs_split_t split;
}
