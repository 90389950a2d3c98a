// Gets letters to the exporter. An egress clone is the packet as it left, and
// bmv2 gives it no metadata. So a packet posts its letter here and is cloned,
// and each clone takes the oldest letter. The exporter asks for any that lose
// their clone. A target with clone metadata could carry the letter in that.

#define HS_OUTBOX 1024

#define HS_SEND(header, count) \
    if ((letter.words & count) != 0) { \
        header = {letter.low[32 * count - 1:0]}; \
        letter.low = (bit<2048>) letter.low[2047:32 * count]; \
    }

control HsOutbox(inout bit<16> ether_type, inout hopsight_headers_t hs, in bit<32> session, in bit<64> now, in bool is_clone,
                 inout hs_letter_t letter, inout psa_egress_output_metadata_t ostd) {
    Register<bit<2048>, bit<32>>(HS_OUTBOX) highs;
    Register<bit<2048>, bit<32>>(HS_OUTBOX) lows;
    Register<bit<16>, bit<32>>(HS_OUTBOX) lengths;
    Register<bit<64>, bit<32>>(HS_OUTBOX) times;
    Register<bit<64>, bit<32>>(1) posted;
    Register<bit<64>, bit<32>>(1) taken;
    bit<64> number = 0;
    bit<64> waiting = 0;
    bit<64> written_at = now;

    action post() {
        @atomic {
            bit<64> n = posted.read(0);
            posted.write(0, n + 1);
            bit<32> slot = (bit<32>) n & (HS_OUTBOX - 1);
            highs.write(slot, letter.high);
            lows.write(slot, letter.low);
            lengths.write(slot, letter.words);
            times.write(slot, now);
        }
    }
    // When it is full the oldest are lost, which the exporter sees by their numbers.
    action look() {
        @atomic {
            bit<64> n = posted.read(0);
            number = taken.read(0);
            number = number + ((n |-| HS_OUTBOX) |-| number);
            waiting = n - number;
        }
    }
    action take() {
        @atomic {
            bit<32> slot = (bit<32>) number & (HS_OUTBOX - 1);
            letter.high = highs.read(slot);
            letter.low = lows.read(slot);
            letter.words = lengths.read(slot);
            written_at = times.read(slot);
            taken.write(0, number + 1);
            waiting = waiting - 1;
        }
    }

    apply {
        if (!is_clone && !hs.ask.isValid()) {
            post();
            if (hs.ipv4.isValid() || hs.ipv6.isValid()) {
                ostd.clone = true;
                ostd.clone_session_id = (CloneSessionId_t) HOPSIGHT_CLONE_SESSION;
            }
            return;
        }
        look();
        bit<1> is_posted = 0;
        if (waiting != 0 && (is_clone || hs.ask.kind == HS_ASK_NEXT)) {
            take();
            is_posted = 1;
        }
        ostd.drop = is_clone && is_posted == 0;
        ether_type = HS_ETHER_EXPORTER;
        hs.envelope = {HS_VERSION, 0, (bit<1>) hs.ask.isValid(), is_posted, letter.words, session, written_at,
                       (bit<32>) number, (bit<16>) waiting, HOPSIGHT_UDP_PORT};
        if (letter.words >= 64) {
            hs.letter64 = {letter.low};
            letter.low = letter.high;
        }
        HS_SEND(hs.letter1, 1) HS_SEND(hs.letter2, 2) HS_SEND(hs.letter4, 4)
        HS_SEND(hs.letter8, 8) HS_SEND(hs.letter16, 16) HS_SEND(hs.letter32, 32)
    }
}
