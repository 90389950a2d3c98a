// What leaves by each port, for its heartbeats, and what its queue has dropped.

control HsPort(in hopsight_headers_t hs, in hopsight_metadata_t m, in hs_settings_t settings, in bit<3> class_of_service,
               inout hs_hop_t hop, inout hs_letter_t letter) {
    Register<bit<64>, bit<32>>(HS_PORTS) packets;
    Register<bit<64>, bit<32>>(HS_PORTS) bytes;
    Register<bit<64>, bit<32>>(HS_PORTS) delay_sum;
    Register<bit<64>, bit<32>>(HS_PORTS) contended;
    Register<bit<64>, bit<32>>(HS_PORTS) drops;
    Register<bit<32>, bit<32>>(HS_PORTS) delay_max;
    Register<bit<32>, bit<32>>(2 * HS_PORTS) sent;
    Register<bit<64>, bit<32>>(HS_PORTS) full_until;
    Register<bit<32>, bit<32>>(HS_PORTS * HS_CLASSES) next_turn;
    bit<32> port = (bit<32>) (hs.bridge.out_port & (HS_PORTS - 1));

    // bmv2 runs egress on several threads, and keeps them apart for the length of an action.
    action count(in bit<32> frame, in bit<1> is_long, in bit<1> coloured) {
        @atomic {
            HS_ADD(64, packets, port, 1)
            HS_ADD(64, bytes, port, frame)
            HS_ADD(64, delay_sum, port, hop.delay)
            HS_ADD(64, contended, port, is_long)
            HS_ADD(32, delay_max, port, hop.delay |-| was)
            HS_ADD(32, sent, 2 * port + (bit<32>) hop.now[HS_COLOUR_BIT:HS_COLOUR_BIT], coloured)
        }
    }
    action count_drops(in bit<32> n) {
        @atomic { HS_ADD(64, drops, port, n) }
    }
    action answer() {
        @atomic {
            bit<64> all_packets = packets.read(port);
            bit<64> all_bytes = bytes.read(port);
            bit<64> all_delay = delay_sum.read(port);
            bit<64> all_contended = contended.read(port);
            bit<64> all_drops = drops.read(port);
            bit<32> peak = delay_max.read(port);
            bit<32> even = sent.read(2 * port);
            bit<32> odd = sent.read(2 * port + 1);
            delay_max.write(port, 0);
            HS_WRITE(letter, 14, HS_PORT ++ 24w0 ++ all_packets ++ all_bytes ++ all_delay ++ all_contended ++ all_drops ++ peak ++ even ++ odd)
        }
    }

    apply {
        if (hs.ask.isValid()) {
            port = (bit<32>) (hs.ask.port & (HS_PORTS - 1));
            answer();
            return;
        }
        bit<32> lost = (bit<32>) hs.bridge.dropped;
        if (hs.bridge.queued == 1) {
            bit<32> queue = HS_CLASSES * port + (bit<32>) class_of_service;
            bit<32> expected = next_turn.read(queue);
            bit<32> gap = hs.bridge.turn - expected;
            next_turn.write(queue, hs.bridge.turn + 1);
            if (HS_POSITIVE(gap)) {
                lost = lost + gap;
                full_until.write(port, hop.now + (bit<64>) settings.epoch);
                // Where a single drop has its path, these have how long ago they were.
                HS_WRITE(letter, 13, HS_DROP ++ (bit<8>) HOPSIGHT_DROP_QUEUE ++ hs.bridge.out_port ++ gap ++ hop.delay ++ 320w0)
            }
        }
        if (lost != 0) {
            count_drops(lost);
        }
        if (hs.bridge.dropped == 0) {
            // A shallow buffer overflows before any wait in it is long.
            bit<64> full = full_until.read(port);
            hop.contended = hop.delay >= settings.long_queue || hop.now < full;
            // PSA does not give a frame's length. One that is not IP counts as the shortest.
            bit<32> frame = m.length == 0 ? 60 : 14 + m.length - (hs.bridge.to_core == 1 || hs.bridge.trusted == 0 ? 0 : m.tag_bytes);
            count(frame, (bit<1>) hop.contended, hs.bridge.to_core & hs.bridge.trusted & (bit<1>) (m.tag == HS_TAG_PATHWISE));
        }
    }
}
