// The states that both parsers share, from "traffic" to "parsed". They go by the
// lengths in the IP header, since a frame may be padded. The parser declares
// "left", the bytes of the IP packet that are yet to be parsed, and "run".

state traffic {
    transition select(ether_type) {
        HS_ETHER_IPV4: ipv4;
        HS_ETHER_IPV6: ipv6;
        default: parsed;
    }
}

state ipv4 {
    pkt.extract(hs.ipv4);
    m.src = 96w0xffff ++ hs.ipv4.src;
    m.dst = 96w0xffff ++ hs.ipv4.dst;
    m.proto = hs.ipv4.proto;
    m.ttl = hs.ipv4.ttl;
    m.header_bytes = 4 * (bit<32>) hs.ipv4.ihl;
    m.parsed_words = 5;
    transition select(hs.ipv4.version == 4 && hs.ipv4.ihl >= 5 && m.header_bytes <= (bit<32>) hs.ipv4.length, hs.ipv4.ihl) {
        (true, 5): ipv4_payload;
        (true, _): options;
        default: parsed;
    }
}
state options {
    run = (bit<8>) hs.ipv4.ihl - 5;
    HS_TAKE(run, 8, hs.options8)
    HS_TAKE(run, 4, hs.options4)
    HS_TAKE(run, 2, hs.options2)
    HS_TAKE(run, 1, hs.options1)
    transition ipv4_payload;
}
state ipv4_payload {
    m.length = (bit<32>) hs.ipv4.length;
    transition select(hs.ipv4.fragment) {
        0: payload;
        default: parsed;
    }
}

state ipv6 {
    pkt.extract(hs.ipv6);
    transition select(hs.ipv6.version) {
        6: ipv6_payload;
        default: parsed;
    }
}
state ipv6_payload {
    m.v6 = 1;
    m.src = hs.ipv6.src;
    m.dst = hs.ipv6.dst;
    m.proto = hs.ipv6.next_header;
    m.ttl = hs.ipv6.hop_limit;
    m.header_bytes = 40;
    m.parsed_words = 10;
    m.length = 40 + (bit<32>) hs.ipv6.payload_length;
    transition select(hs.ipv6.next_header) {
        0: parsed; // the extension headers
        43: parsed;
        44: parsed;
        51: parsed;
        60: parsed;
        default: payload;
    }
}

state payload {
    left = m.length - m.header_bytes;
    transition select(m.proto == HS_UDP && left >= HS_INT_MD_BYTES) {
        true: udp;
        default: transport;
    }
}
state udp {
    transition select(pkt.lookahead<bit<32>>()[15:0]) {
        HOPSIGHT_UDP_PORT: maybe_tag;
        default: transport;
    }
}
// Much more than the port must fit, since ordinary UDP may use it too.
state maybe_tag {
    bit<96> t = pkt.lookahead<bit<96>>();
    transition select((bit<32>) t[63:48] == left && t[47:32] == 0 && t[23:16] >= 3 && 12 + 4 * (bit<32>) t[23:16] <= left, t[31:12]) {
        (true, 0x78071): pathwise;
        (true, 0xf8070 &&& 0xffff0): trial;
        (true, 0x18000 &&& 0xff000): int_md;
        default: transport;
    }
}
state pathwise {
    pkt.extract(hs.tag);
    pkt.extract(hs.pathwise);
    m.parsed_words = m.parsed_words + 10;
    transition tagged;
}
state trial {
    pkt.extract(hs.tag);
    pkt.extract(hs.trial);
    m.parsed_words = m.parsed_words + 10;
    transition tagged;
}
state int_md {
    pkt.extract(hs.tag);
    pkt.extract(hs.int_md);
    m.parsed_words = m.parsed_words + 6;
    run = hs.tag.words - 3;
    HS_TAKE(run, 128, hs.stack128)
    HS_TAKE(run, 64, hs.stack64)
    HS_TAKE(run, 32, hs.stack32)
    HS_TAKE(run, 16, hs.stack16)
    HS_TAKE(run, 8, hs.stack8)
    HS_TAKE(run, 4, hs.stack4)
    HS_TAKE(run, 2, hs.stack2)
    HS_TAKE(run, 1, hs.stack1)
    transition tagged;
}
state tagged {
    m.tag = hs.tag.kind;
    m.tag_bytes = 12 + 4 * (bit<32>) hs.tag.words;
    m.proto = hs.tag.proto;
    left = left - m.tag_bytes;
    transition transport;
}

state transport {
    transition select(left >= 4, m.proto) {
        (true, HS_TCP): ports;
        (true, HS_UDP): ports;
        (false, HS_TCP): parsed;
        (false, HS_UDP): parsed;
        (true, _): first_word;
        default: flow;
    }
}
state ports {
    pkt.extract(hs.transport);
    m.parsed_words = m.parsed_words + 1;
    m.src_port = hs.transport.bits[31:16];
    m.dst_port = hs.transport.bits[15:0];
    m.has_ports = 1;
    transition flow;
}
state first_word {
    m.has_flow = 1;
    pkt.extract(hs.transport);
    m.parsed_words = m.parsed_words + 1;
    transition parsed;
}
state flow {
    m.has_flow = 1;
    transition parsed;
}
