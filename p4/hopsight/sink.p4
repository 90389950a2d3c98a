// The last node: counts what arrives of a flow, in slices as
// internal/dataplane/register defines them, and tells of each that ends.

// What the exporter is shown: 54 words.
#define HS_SINK_TOTALS(F) \
    F(64, born) F(64, last) F(64, received) F(64, received_bytes) \
    F(32, high) F(32, high_bytes) F(32, before) F(32, before_bytes) F(32, filled) F(32, filled_bytes)
#define HS_SINK_SLICE(F) \
    F(64, first) F(64, delay_sum) F(32, bytes) F(32, number) F(32, contended) F(32, least) F(32, most) \
    F(8, hops) F(24, path) F(16, packets) F(8, used) F(8, events) F(8, worst_hop) F(8, worst_delay) F(8, flags) F(8, revision) \
    F(128, late) F(384, bins) F(384, counts)
// Bit n of the window is set if the packet n behind the furthest has been seen.
#define HS_SINK_PRIVATE(F) F(32, high_clock) F(32, floor) F(64, floor_at) F(256, window)
#define HS_SINK_FIELDS(F) HS_SINK_TOTALS(F) HS_SINK_SLICE(F) HS_SINK_PRIVATE(F)

struct hs_sink_t {
    HS_SINK_FIELDS(HS_MEMBER)
    hs_split_t split;
}

#define HS_QUEUED 8w1
#define HS_SLOW 8w2
#define HS_LATE 8w4
#define HS_DISORDERED 8w8
#define HS_MOVED 8w16

#define HS_RESTART_TICKS 100000
#define HS_FLOOR_SHIFT (HS_CLOCK_SHIFT + 12)

// Bins and counts are 24 lanes of 16 bits, the newest lowest. A lane holds its bin plus one.
#define HS_LANES 24
#define HS_LANE_ONES 384w0x000100010001000100010001000100010001000100010001000100010001000100010001000100010001000100010001
#define HS_LANE_TOPS (HS_LANE_ONES << 15)

#define HS_TALLY(i) if (delay > settings.limits[32 * i + 31:32 * i]) { r.late = r.late + (128w1 << (16 * i)); }

// The time that a packet spent outside the nodes above the least that its flow has, or 0 if it may be drift.
control HsUnseen(in bit<32> outside, in bit<64> now, in bit<32> least, inout bit<32> floor, inout bit<64> floor_at, out bit<32> unseen) {
    apply {
        bit<64> rise = (now |-| floor_at) >> HS_FLOOR_SHIFT;
        floor = floor + (bit<32>) rise;
        floor_at = floor_at + (rise << HS_FLOOR_SHIFT);
        bit<32> above = outside - floor;
        unseen = 0;
        if (above >= 0x80000000) {
            floor = outside;
        } else if (above >= 1 << (32 - HS_CLOCK_SHIFT)) {
            unseen = 0xffffffff;
        } else {
            unseen = above << HS_CLOCK_SHIFT;
        }
        if (least == 0 || unseen < least) {
            unseen = 0;
        }
    }
}

// Counts a packet. For an ask, it gives the flow's register.
control HsPathwiseSink(in hopsight_headers_t hs, in hopsight_metadata_t m, in hs_settings_t settings, in bit<64> now,
                       inout hs_letter_t letter, out bool uncounted) {
    HsSlots(30 * HS_SECOND) slots;
    HS_SINK_FIELDS(HS_REGISTER)
    hs_sink_t r;
    bit<32> slot;
    bit<2> outcome;

    action load() { @atomic { HS_SINK_FIELDS(HS_LOAD) } }
    action store() { @atomic { HS_SINK_FIELDS(HS_STORE) } }
    action show(in bit<320> key, in bit<8> why) {
        HS_WRITE(letter, 11, HS_SINK ++ why ++ 16w0 ++ key)
        HS_WRITE(letter, 54, (bit<1728>) (1w0 HS_SINK_TOTALS(HS_JOIN) HS_SINK_SLICE(HS_JOIN)))
    }

    apply {
        bit<320> key;
        if (hs.ask.isValid()) {
            key = HS_KEY(hs.ask, hs.ask.generation, hs.ask.source);
        } else {
            key = HS_KEY(m, hs.tag.generation, hs.pathwise.source);
        }
        slots.apply(key, hs.bridge.hash ^ hs_stir(key[31:0]), now, !hs.ask.isValid(), slot, outcome);
        uncounted = outcome == HS_SLOT_NONE && !hs.ask.isValid();
        if (outcome == HS_SLOT_NONE) {
            return;
        }
        load();
        if (hs.ask.isValid()) {
            show(key, 0);
            return;
        }

        bit<32> length = m.length - HS_PATHWISE_BYTES;
        bit<32> outside = (bit<32>) ((now - (bit<64>) hs.pathwise.delay) >> HS_CLOCK_SHIFT) - hs.pathwise.clock;
        bit<32> younger = hs.pathwise.clock - r.high_clock;
        bit<32> ahead = hs.pathwise.packets - r.high;
        if (outcome == HS_SLOT_KNOWN && !HS_POSITIVE(ahead) && HS_POSITIVE(younger) && younger > HS_RESTART_TICKS) {
            // The source began again, and happened on the same generation.
            show(key, 0);
            outcome = HS_SLOT_NEW;
        }
        if (outcome == HS_SLOT_NEW) {
            HS_SINK_FIELDS(HS_ZERO)
            r.born = now;
            r.last = now;
            r.floor = outside;
            r.floor_at = now;
            r.before = hs.pathwise.packets - 1;
            r.before_bytes = hs.pathwise.bytes - length;
            r.high = r.before;
            r.high_bytes = r.before_bytes;
            ahead = 1;
        }

        bit<32> behind = -ahead;
        if (HS_POSITIVE(ahead)) {
            r.window = (ahead < 256 ? r.window << (bit<8>) ahead : 0) | 1;
        } else if (behind < 256) {
            bit<256> seen = 256w1 << (bit<8>) behind;
            if ((r.window & seen) != 0) {
                return;
            }
            r.window = r.window | seen;
        }

        bit<32> unseen;
        HsUnseen.apply(outside, now, settings.unseen, r.floor, r.floor_at, unseen);
        bit<32> delay = hs.pathwise.delay |+| unseen;
        bit<8> why = 0;
        if (hs.pathwise.contended != 0) {
            why = HS_QUEUED;
        }
        if (unseen != 0 || hs.pathwise.worst_delay > settings.long_queue_code) {
            why = why | HS_SLOW;
        }
        if (delay > settings.limits[31:0]) {
            why = why | HS_LATE;
        }
        if (ahead != 1) {
            why = why | HS_DISORDERED;
        }
        if (r.packets != 0 && (r.path != hs.pathwise.path || r.hops != (bit<8>) hs.pathwise.hops)) {
            why = why | HS_MOVED;
        }

        // All lanes are compared at once: only one that is zero borrows from its top bit.
        bit<16> bin = (bit<16>) hs_log(delay >> 8, 16) + 1;
        bit<384> lane = (~(((r.bins ^ (HS_LANE_ONES * (bit<384>) bin)) | HS_LANE_TOPS) - HS_LANE_ONES) & HS_LANE_TOPS) >> 15;

        bool ends = r.packets == 0 || r.packets == 0xffff || (lane == 0 && r.used == HS_LANES) ||
                    (why & HS_MOVED) != 0 || r.revision != settings.revision;
        if (r.events != 0) {
            ends = ends || (now |-| r.first) >= (bit<64>) settings.epoch;
        } else {
            ends = ends || why != 0 || now >> HS_WAKE_SHIFT != r.first >> HS_WAKE_SHIFT;
        }
        if (ends) {
            bit<32> next_number = 0;
            if (r.packets == 0) {
                HS_WRITE(letter, 13, HS_SINK_BEGAN ++ why ++ 16w0 ++ key ++ r.before ++ r.before_bytes)
            } else {
                show(key, why);
                next_number = r.number + 1;
            }
            HS_SINK_SLICE(HS_ZERO)
            r.first = now;
            r.number = next_number;
            r.path = hs.pathwise.path;
            r.hops = (bit<8>) hs.pathwise.hops;
            r.least = delay;
            r.revision = settings.revision;
            lane = 0;
        }

        r.last = now;
        r.received = r.received + 1;
        r.received_bytes = r.received_bytes + (bit<64>) length;
        if (HS_POSITIVE(ahead)) {
            r.high = hs.pathwise.packets;
            r.high_bytes = hs.pathwise.bytes;
            r.high_clock = hs.pathwise.clock;
        } else {
            r.filled = r.filled + 1;
            r.filled_bytes = r.filled_bytes + length;
        }

        r.packets = r.packets + 1;
        r.bytes = r.bytes + length;
        r.delay_sum = r.delay_sum + (bit<64>) delay;
        r.least = r.least - (r.least |-| delay);
        r.most = r.most + (delay |-| r.most);
        r.contended = r.contended | hs.pathwise.contended;
        r.events = r.events | why;
        r.flags = r.flags | (6w0 ++ hs.pathwise.exhausted ++ (bit<1>) (unseen != 0));
        if (lane == 0) {
            r.bins = r.bins[367:0] ++ bin;
            r.counts = r.counts[367:0] ++ 16w1;
            r.used = r.used + 1;
        } else {
            r.counts = r.counts + lane;
        }
        if (hs.pathwise.worst_delay > r.worst_delay) {
            r.worst_hop = (bit<8>) hs.pathwise.worst_hop;
            r.worst_delay = hs.pathwise.worst_delay;
        }
        if ((why & HS_LATE) != 0) {
            HS_TALLY(0) HS_TALLY(1) HS_TALLY(2) HS_TALLY(3) HS_TALLY(4) HS_TALLY(5) HS_TALLY(6) HS_TALLY(7)
        }
        store();
    }
}
