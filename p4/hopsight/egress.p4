// Telemetry's part of egress, where a packet's time in the switch is known.

control HopsightEgress(inout bit<16> ether_type, inout hopsight_headers_t hs, inout hopsight_metadata_t m,
                       in psa_egress_input_metadata_t istd, inout psa_egress_output_metadata_t ostd) {
    HsPort() port;
    HsWake() wake;
    HsPathwiseHop() transit;
    HsPathwiseSink() sink;
    HsReport() report;
    HsOutbox() outbox;
    // The exporter sets this, and knows by it that the switch has not restarted.
    Register<bit<32>, bit<32>>(1) session;
    Register<bit<64>, bit<32>>(1) uncounted;

    hs_settings_t s = {HS_MODE_OFF, 0, 0, 0, 0, 0xffffffff, 0xff, 0, 0, 0, {}};
    hs_hop_t hop = {hs_nanoseconds(istd.egress_timestamp), 0, false, {}};
    hs_letter_t letter = {0, 0, 0, {}};

    @name(".hopsight_set_egress")
    action set(bit<8> mode, bit<32> node, bit<32> report_budget, bit<32> epoch, bit<32> long_queue, bit<8> long_queue_code,
               bit<32> unseen, bit<256> limits, bit<8> revision) {
        s = {mode, node, 0, report_budget, epoch, long_queue, long_queue_code, unseen, limits, revision, {}};
    }
    @name(".hopsight_egress") table settings {
        actions = { set; NoAction; }
    }

    action count_uncounted() {
        @atomic { HS_ADD(64, uncounted, 0, 1) }
    }

    apply {
        bool is_clone = istd.packet_path == PSA_PacketPath_t.CLONE_E2E && istd.egress_port == (PortId_t) HOPSIGHT_EXPORTER_PORT;
        if (!is_clone && !hs.bridge.isValid()) {
            return; // one of the program's own clones
        }
        settings.apply();
        bit<8> asked = 0;
        if (hs.ask.isValid()) {
            asked = hs.ask.kind;
            if (asked == HS_ASK_HELLO) {
                // A session of 0 only asks how the switch stands.
                if (hs.ask.src[31:0] != 0) {
                    session.write(0, hs.ask.src[31:0]);
                }
                bit<64> without_room = uncounted.read(0);
                hs.ask.counts = without_room ++ s.node ++ s.mode ++ s.revision ++ hs.ask.counts[63:0] ++ 208w0;
            }
        }
        s.session = session.read(0);

        bool is_traffic = !is_clone && !hs.ask.isValid();
        bool to_sink = asked == HS_ASK_SINK;
        bool to_strip = false;
        if (is_traffic) {
            bit<64> waited = hop.now |-| hs.bridge.entered;
            hop.delay = waited > 0xffffffff ? 0xffffffff : (bit<32>) waited;
            if (hs.bridge.dropped == 0) {
                hs.bridge.out_port = hs_port(istd.egress_port);
                hs.bridge.drop_reason = m.drop_reason;
                hs.bridge.dropped = (bit<1>) (m.drop_reason != 0);
            }
        }
        if (is_traffic || asked == HS_ASK_PORT) {
            port.apply(hs, m, s, (bit<3>) (ClassOfServiceUint_t) istd.class_of_service, hop, letter);
        }

        if (is_traffic) {
            bit<4> tag = hs.bridge.trusted == 1 ? m.tag : HS_TAG_NONE;
            bool to_report = false;
            if (hs.bridge.counted == 1) {
                wake.apply(hs, m, letter);
            }
            if (hs.bridge.dropped == 1) {
                ostd.drop = true;
                if (tag == HS_TAG_INT_MD || (s.mode > HS_MODE_PATHWISE && hs.bridge.watched == 1 && m.tag == HS_TAG_NONE)) {
                    to_report = true;
                } else if (tag == HS_TAG_PATHWISE || hs.bridge.watched == 1) {
                    HsWriteDrop.apply(hs, m, hs.bridge.drop_reason, letter);
                }
            } else if (tag == HS_TAG_NONE) {
                to_report = s.mode == HS_MODE_POSTCARDS && hs.bridge.watched == 1 && m.has_flow == 1;
            } else {
                to_strip = hs.bridge.to_core == 0;
                if (tag == HS_TAG_PATHWISE) {
                    transit.apply(hs, m, s, hop, letter);
                    to_sink = to_strip && m.has_flow == 1;
                } else if (tag == HS_TAG_INT_MD && to_strip) {
                    to_report = true;
                    ostd.drop = hs.int_md.discard == 1;
                } else if (tag == HS_TAG_INT_MD && hs.int_md.version == 2) {
                    HsPushHop.apply(hs, m, s.node, hop);
                } else if (tag == HS_TAG_TRIAL && to_strip) {
                    ostd.drop = true;
                    if (hs.bridge.own == 1) {
                        HS_WRITE(letter, 7, HS_TRIAL ++ 24w0 ++ hs.trial.nonce ++ hs.trial.answer_to)
                    }
                }
            }
            if (to_report) {
                report.apply(hs, m, s, hop, letter);
            }
        }

        if (to_sink) {
            bool no_room;
            sink.apply(hs, m, s, hop.now, letter, no_room);
            if (no_room) {
                count_uncounted();
            }
        }
        if (to_strip) {
            HsStrip.apply(hs, m);
        }
        if (!is_traffic || letter.words != 0) {
            outbox.apply(ether_type, hs, s.session, hop.now, is_clone, letter, ostd);
        }
        hs.bridge.setInvalid();
    }
}
