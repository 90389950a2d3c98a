// INT-MD as in INT 2.1: each hop pushes the metadata that the source asked for.

// All ones means "not available", and 0 is what switches that cannot measure say.
bit<32> hs_latency(in bit<32> delay) {
    return delay == 0 ? 1 : (delay == 0xffffffff ? 0xfffffffe : delay);
}

#define HS_GIVE(instruction, header, words, value) \
    if ((hs.int_md.instructions & instruction) != 0 && left >= words) { header = {value}; left = left - words; }
#define HS_PAD(header, words) if ((left & words) != 0) { header = {(1 << (32 * words)) - 1}; }

control HsPushHop(inout hopsight_headers_t hs, in hopsight_metadata_t m, in bit<32> node, in hs_hop_t hop) {
    apply {
        bit<8> left = (bit<8>) hs.int_md.hop_words;
        bit<32> growth = 4 * (bit<32>) left;
        if (hs.int_md.remaining == 0 || hs.tag.words > 255 - left) {
            hs.int_md.exceeded = 1;
        } else if (m.length + growth > (bit<32>) hs.bridge.mtu) {
            hs.int_md.over_mtu = 1;
        } else {
            hs.int_md.remaining = hs.int_md.remaining - 1;
            hs.tag.words = hs.tag.words + left;
            hs.tag.length = hs.tag.length + (bit<16>) growth;
            HsRewriteIP.apply(hs.ipv4, hs.ipv6, HS_UDP, m.length + growth);

            HS_GIVE(0x8000, hs.hop_node, 1, node)
            HS_GIVE(0x4000, hs.hop_ports, 1, hs.bridge.in_port ++ hs.bridge.out_port)
            HS_GIVE(0x2000, hs.hop_latency, 1, hs_latency(hop.delay))
            HS_GIVE(0x1000, hs.hop_queue, 1, 0xffffffff) // PSA does not give a queue's depth
            HS_GIVE(0x0800, hs.hop_ingress, 2, hs.bridge.entered)
            HS_GIVE(0x0400, hs.hop_egress, 2, hop.now)
            if (left != 0) {
                HS_PAD(hs.hop_rest16, 16) HS_PAD(hs.hop_rest8, 8) HS_PAD(hs.hop_rest4, 4) HS_PAD(hs.hop_rest2, 2) HS_PAD(hs.hop_rest1, 1)
            }
        }
    }
}

// Takes any kind of tag off, which leaves what entered the source.
control HsStrip(inout hopsight_headers_t hs, in hopsight_metadata_t m) {
    apply {
        HsRewriteIP.apply(hs.ipv4, hs.ipv6, m.proto, m.length - m.tag_bytes);
        hs.tag.setInvalid();
        hs.pathwise.setInvalid();
        hs.trial.setInvalid();
        hs.int_md.setInvalid();
        hs.stack128.setInvalid();
        hs.stack64.setInvalid();
        hs.stack32.setInvalid();
        hs.stack16.setInvalid();
        hs.stack8.setInvalid();
        hs.stack4.setInvalid();
        hs.stack2.setInvalid();
        hs.stack1.setInvalid();
    }
}
