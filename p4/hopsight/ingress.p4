// Telemetry's part of ingress. It comes after the program has chosen a port,
// or a drop, and is not for a packet that is resubmitted.

// Counts the tagged packets that a link brings, by colour, or gives a port's counts.
control HsArrivals(inout hopsight_headers_t hs) {
    Register<bit<32>, bit<32>>(2 * HS_PORTS) received;
    Register<bit<1>, bit<32>>(HS_PORTS) last_colour;
    apply {
        if (hs.ask.isValid()) {
            bit<32> port = (bit<32>) (hs.ask.port & (HS_PORTS - 1));
            bit<32> even = received.read(2 * port);
            bit<32> odd = received.read(2 * port + 1);
            bit<1> colour = last_colour.read(port);
            hs.ask.counts = even ++ odd ++ (bit<32>) colour ++ 288w0;
        } else {
            HS_ADD(32, received, (bit<32>) (hs.bridge.in_port ++ hs.pathwise.colour), 1)
            last_colour.write((bit<32>) hs.bridge.in_port, hs.pathwise.colour);
        }
    }
}

control HopsightIngress(inout hopsight_headers_t hs, inout hopsight_metadata_t m,
                        in psa_ingress_input_metadata_t istd, inout psa_ingress_output_metadata_t ostd) {
    HsWatch() watch;
    HsArrivals() arrivals;
    HsPathwiseSource() source;
    Hash<bit<32>>(PSA_HashAlgorithm_t.CRC32) flow_hash;
    Register<bit<32>, bit<32>>(HS_PORTS * HS_CLASSES) turns;
    // Packets of watched flows for which the source had no slot.
    Register<bit<64>, bit<32>>(1) unmeasured;

    bit<8> mode = HS_MODE_OFF;
    bit<16> node = 0;
    bit<8> min_ttl = 0;
    bit<1> tag_options = 0;
    bit<8> max_hops = 0;
    bit<16> instructions = 0;
    bit<5> hop_words = 0;
    bool from_core = false;

    @name(".hopsight_set_ingress")
    action set(bit<8> to_mode, bit<16> to_node, bit<8> to_min_ttl, bit<1> to_tag_options,
               bit<8> to_max_hops, bit<16> to_instructions, bit<5> to_hop_words) {
        mode = to_mode;
        node = to_node;
        min_ttl = to_min_ttl;
        tag_options = to_tag_options;
        max_hops = to_max_hops;
        instructions = to_instructions;
        hop_words = to_hop_words;
    }
    // This is never called. It keeps p4c from folding the comparison of flags below into a read of one.
    @name(".hopsight_halt") action halt() { ostd.drop = true; }
    @name(".hopsight_ingress") table settings {
        actions = { set; halt; NoAction; }
    }

    // Ports that these two tables do not list face hosts and other networks.
    @name(".hopsight_from_core") action set_from_core() { from_core = true; }
    @name(".hopsight_in_ports") table in_ports {
        key = { hs.bridge.in_port : exact @name("port"); }
        actions = { set_from_core; NoAction; }
        size = HS_PORTS;
    }
    @name(".hopsight_to_core") action set_to_core(bit<16> mtu) {
        hs.bridge.to_core = 1;
        hs.bridge.mtu = mtu;
    }
    @name(".hopsight_out_ports") table out_ports {
        key = { hs.bridge.out_port : exact @name("port"); }
        actions = { set_to_core; NoAction; }
        size = HS_PORTS;
    }

    apply {
        hs.bridge = {hs_nanoseconds(istd.ingress_timestamp), 0, 0, hs_port(istd.ingress_port), m.drop_port, 0xffff, 0, m.drop_reason,
                     0, 0, 0, 0, 0, 0, 0, 0};
        bool to_exporter = false;
        bool to_source = false;
        bool may_tag = false;
        settings.apply();
        // p4c miscompiles a PSA flag that is read alone, but not two that are compared. Resubmit is false here.
        bool dropped = ostd.drop != ostd.resubmit;
        bool unicast = !dropped && ostd.multicast_group == (MulticastGroup_t) 0;

        if (hs.ask.isValid()) {
            hs.bridge.asked = 1;
            m.src = hs.ask.src;
            m.dst = hs.ask.dst;
            m.src_port = hs.ask.src_port;
            m.dst_port = hs.ask.dst_port;
            m.proto = hs.ask.proto;
            to_exporter = true;
            to_source = hs.ask.kind == HS_ASK_SOURCE;
        } else if (m.length != 0) {
            in_ports.apply();
            if (unicast) {
                hs.bridge.out_port = hs_port(ostd.egress_port);
                out_ports.apply();
            }
            // A Linux agent sees no tag behind IPv4 options, so its edge would let a forged one in.
            bool can_hold_tag = m.v6 == 1 || m.header_bytes == 20 || tag_options == 1;
            if (m.tag != HS_TAG_NONE && from_core) {
                if (can_hold_tag) {
                    hs.bridge.trusted = 1;
                }
            } else if (m.tag != HS_TAG_NONE && hs.bridge.to_core == 1) {
                // Further on it would be believed and stripped, and what it hides let past every ACL.
                ostd.drop = true;
                dropped = true;
                hs.bridge.drop_reason = HS_DROP_FORGED;
                hs.bridge.watched = 1;
            }
            bool has_sink;
            watch.apply(m, hs.bridge, has_sink);

            if (dropped) {
                // Only egress can write to the exporter, so the packet is dropped there.
                hs.bridge.dropped = 1;
                to_exporter = mode != HS_MODE_OFF && (hs.bridge.watched | hs.bridge.trusted) == 1;
            } else if (unicast && !from_core && has_sink && m.tag == HS_TAG_NONE && m.has_flow == 1) {
                bit<32> growth = mode == HS_MODE_PATHWISE ? HS_PATHWISE_BYTES : HS_INT_MD_BYTES + 4 * (bit<32>) hop_words;
                may_tag = m.length + growth <= (bit<32>) hs.bridge.mtu && can_hold_tag && (m.ttl >= min_ttl || hs.bridge.to_core == 0);
                to_source = mode == HS_MODE_PATHWISE;
                if (mode == HS_MODE_INT_MD && may_tag) {
                    HsAddTag.apply(hs, m, HS_TAG_INT_MD, HS_INT_MD_BYTES);
                    hs.int_md = {2, 0, 0, 0, 0, hop_words, max_hops, instructions, 0};
                }
            }
        }

        if (hs.ask.isValid() || (hs.bridge.trusted == 1 && m.tag == HS_TAG_PATHWISE)) {
            arrivals.apply(hs);
        }
        if (hs.ask.isValid() || to_source || (m.tag == HS_TAG_PATHWISE && hs.bridge.to_core == 0)) {
            hs.bridge.hash = flow_hash.get_hash({m.src, m.dst, m.src_port, m.dst_port, m.proto});
        }
        if (to_source) {
            source.apply(hs, m, node, may_tag);
        }
        if (hs.ask.isValid()) {
            if (hs.ask.kind == HS_ASK_HELLO) {
                bit<64> without_slot = unmeasured.read(0);
                hs.ask.counts = (bit<384>) without_slot;
            }
        } else if (to_source && hs.bridge.counted == 0) {
            HS_ADD(64, unmeasured, 0, 1)
        }

        if (to_exporter) {
            send_to_port(ostd, (PortId_t) HOPSIGHT_EXPORTER_PORT);
        } else if (unicast && !dropped && hs_port(ostd.egress_port) != HS_OTHER_PORT) {
            // PSA does not say what a full queue drops. Egress sees it as a gap in these numbers.
            bit<32> queue = (bit<32>) (hs_port(ostd.egress_port) ++ (bit<3>) (ClassOfServiceUint_t) ostd.class_of_service);
            hs.bridge.turn = turns.read(queue);
            turns.write(queue, hs.bridge.turn + 1);
            hs.bridge.queued = 1;
        }
    }
}
