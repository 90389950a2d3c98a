// The first node: counts a flow before it queues, and tags its packets.

#define HS_SOURCE_FIELDS(F) \
    F(64, born) F(64, last) F(64, packets) F(64, bytes) F(64, untagged) F(64, untagged_bytes)

struct hs_source_t {
    HS_SOURCE_FIELDS(HS_MEMBER)
    bit<4> generation;
    hs_split_t split;
}

// Puts a UDP header and a shim behind the IP header, for a tag of this size.
control HsAddTag(inout hopsight_headers_t hs, in hopsight_metadata_t m, in bit<4> kind, in bit<32> size) {
    apply {
        // The source port keeps flows between the same two hosts apart for ECMP.
        bit<32> entropy = ((m.src_port ++ m.dst_port) ^ (bit<32>) m.proto) * 0x9e3779b1;
        hs.tag = {2w3 ++ entropy[31:18], HOPSIGHT_UDP_PORT, (bit<16>) (m.length - m.header_bytes + size), 0,
                  kind, 8, (bit<8>) ((size - 12) >> 2), 0, 0, m.proto};
        HsRewriteIP.apply(hs.ipv4, hs.ipv6, HS_UDP, m.length + size);
        hs.bridge.trusted = 1;
    }
}

// Counts a packet, and tags it if it may be. For an ask, it gives the flow's counts.
control HsPathwiseSource(inout hopsight_headers_t hs, in hopsight_metadata_t m, in bit<16> node, in bool may_tag) {
    // The lifetime is the exporter's, and well over the sink's.
    HsSlots(60 * HS_SECOND) slots;
    HS_SOURCE_FIELDS(HS_REGISTER)
    Register<bit<4>, bit<32>>(HOPSIGHT_FLOWS) generation;
    Register<bit<4>, bit<32>>(1) flows_begun;
    hs_source_t r;
    bit<32> slot;
    bit<2> outcome;

    apply {
        bit<64> now = hs.bridge.entered;
        slots.apply(HS_KEY(m, 0, 16w0), hs.bridge.hash, now, !hs.ask.isValid(), slot, outcome);
        if (outcome == HS_SLOT_NONE) {
            return;
        }
        if (outcome == HS_SLOT_NEW) {
            HS_SOURCE_FIELDS(HS_ZERO)
            r.born = now;
            // The clock is mixed in so that a restart seldom repeats a generation.
            bit<4> begun = flows_begun.read(0);
            flows_begun.write(0, begun + 1);
            r.generation = begun + 1 + now[23:20];
            generation.write(slot, r.generation);
        } else {
            HS_SOURCE_FIELDS(HS_LOAD)
            r.generation = generation.read(slot);
        }
        if (hs.ask.isValid()) {
            hs.ask.found = 1;
            hs.ask.generation = (bit<8>) r.generation;
            hs.ask.counts = (bit<384>) (1w0 HS_SOURCE_FIELDS(HS_JOIN));
            return;
        }

        hs.bridge.counted = 1;
        hs.bridge.slot = (bit<16>) slot;
        r.last = now;
        if (may_tag) {
            r.packets = r.packets + 1;
            r.bytes = r.bytes + (bit<64>) m.length;
            HsAddTag.apply(hs, m, HS_TAG_PATHWISE, HS_PATHWISE_BYTES);
            hs.tag.version = 1;
            hs.tag.generation = r.generation;
            hs.pathwise = {node, 0, 0, 0, 0, 0, 0, 0, 0, 0, (bit<32>) r.packets, (bit<32>) r.bytes, (bit<32>) (now >> HS_CLOCK_SHIFT)};
        } else {
            r.untagged = r.untagged + 1;
            r.untagged_bytes = r.untagged_bytes + (bit<64>) m.length;
        }
        HS_SOURCE_FIELDS(HS_STORE)
    }
}

// Tells the exporter, once in each period, that a flow is sending. Egress decides
// which packet does, since the queue may drop the one that ingress would choose.
control HsWake(in hopsight_headers_t hs, in hopsight_metadata_t m, inout hs_letter_t letter) {
    // A slot is idle for many periods before another flow has it.
    Register<bit<32>, bit<32>>(HOPSIGHT_FLOWS) told_in;
    apply {
        bit<32> period = (bit<32>) (hs.bridge.entered >> HS_WAKE_SHIFT) + 1;
        bit<32> told = told_in.read((bit<32>) hs.bridge.slot);
        if (told != period) {
            told_in.write((bit<32>) hs.bridge.slot, period);
            HS_WRITE(letter, 11, HS_SENDING ++ 24w0 ++ HS_KEY(m, 0, 16w0))
        }
    }
}
