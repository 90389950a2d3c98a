// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// The path-wise sink: each flow's totals, and the slice of delays being filled.
// The structures are those of the register package, where they are explained.
#pragma once

#include "pathwise.h"

#define SLOTS 24
#define WINDOW_WORDS 8
#define FLOOR_SHIFT 12
#define RESTART_TICKS 100000

enum { QUEUED = 1, SLOW = 2, LATE = 4, DISORDERED = 8, MOVED = 16 };

struct slice {
	u64 first, bytes, delay_sum;
	u32 number, packets, path, contended, min, max;
	u32 late[MAX_LIMITS];
	u8 hops, worst_hop, worst_delay, events, unseen, exhausted, revision, used;
	u16 bins[SLOTS], counts[SLOTS];
};

struct sink {
	u64 born, last;
	u64 received, received_bytes;
	u32 high, high_bytes, before, before_bytes, filled, filled_bytes;
	u32 dropped, dropped_bytes; // stay 0: a packet that the last queue refuses is never counted
	u32 high_clock, floor;
	u64 floor_at;
	u64 window[WINDOW_WORDS];
	struct slice slice;
};

struct locked_sink {
	struct sink sink;
	struct bpf_spin_lock lock;
	u32 started;
};

struct sink_key {
	struct flow flow;
	u16 source;
	u8 generation;
	u8 pad;
};

struct arrived {
	u32 kind;
	struct sink_key key;
	u64 now;
	u64 events;
	struct sink before;
};

// Nothing can be called under the lock, so messages wait here until it is released.
struct outbox {
	struct arrived old_life, old_slice;
};

TABLE(deliveries, HASH, struct sink_key, struct locked_sink, 1); // the loader sets the size
MAP(outboxes, PERCPU_ARRAY, u32, struct outbox, 1);

// delivery is a packet at the end of its path, with its header in host order.
struct delivery {
	struct sink_key key;
	struct header h;
	u64 now;
	u64 departs;
	u32 length;
	u32 bank;
};

// outside is the time spent on links and in routers that take no part, plus
// the offset between the source's clock and ours.
INLINE u32 outside(const struct delivery *d)
{
	return (u32)((__s64)(d->departs - d->h.delay) >> CLOCK_SHIFT) - d->h.clock;
}

INLINE void begin_life(struct sink *r, const struct delivery *d)
{
	__builtin_memset(r, 0, sizeof(*r));
	r->born = r->last = r->floor_at = d->now;
	r->floor = outside(d);
	r->high = r->before = d->h.packets - 1;
	r->high_bytes = r->before_bytes = d->h.bytes - d->length;
}

INLINE bool is_duplicate(struct sink *r, u32 number, int ahead)
{
	if (ahead <= -64 * (WINDOW_WORDS - 1))
		return false;
	u32 passed = ahead > 0 ? ((number >> 6) - (r->high >> 6)) & (0xffffffff >> 6) : 0;
	for (u32 i = 0; i < WINDOW_WORDS && i < passed; i++)
		r->window[((r->high >> 6) + i + 1) % WINDOW_WORDS] = 0;
	u64 *word = &r->window[(number >> 6) % WINDOW_WORDS], bit = 1ull << (number & 63);
	bool seen = *word & bit;
	*word |= bit;
	return seen;
}

INLINE u64 unseen_delay(struct sink *r, const struct delivery *d, const struct settings *s)
{
	__s64 rise = (__s64)(d->now - r->floor_at) >> (CLOCK_SHIFT + FLOOR_SHIFT);
	if (rise > 0) {
		r->floor += rise;
		r->floor_at += rise << (CLOCK_SHIFT + FLOOR_SHIFT);
	}
	int above = outside(d) - r->floor;
	if (above < 0) {
		r->floor += above;
		return 0;
	}
	u64 ns = (u64)above << CLOCK_SHIFT;
	return s->unseen && ns >= s->unseen ? ns : 0;
}

INLINE u32 events_of(const struct slice *slice, const struct header *h, const struct settings *s, int ahead, u32 delay, bool unseen)
{
	bool moved = slice->packets && (slice->path != PATH_HASH(h->path) || slice->hops != HOPS(h->place));
	bool slow = unseen || WORST_DELAY(h->path) > delay_code(s->long_queue);
	u32 events = (h->contended ? QUEUED : 0) | (slow ? SLOW : 0) | (delay > s->limits[0] ? LATE : 0) |
		     (ahead != 1 ? DISORDERED : 0) | (moved ? MOVED : 0);
	barrier_var(events);
	return events;
}

INLINE bool slice_ends(const struct slice *slice, const struct settings *s, u32 events, u64 now)
{
	if (!slice->packets || events & MOVED || slice->revision != s->revision)
		return true;
	if (slice->events)
		return (__s64)(now - slice->first) >= s->epoch;
	return events || now >> WAKE_SHIFT != slice->first >> WAKE_SHIFT;
}

INLINE void add_to_slice(struct slice *slice, const struct delivery *d, const struct settings *s, u32 delay)
{
	slice->packets++;
	slice->bytes += d->length;
	slice->delay_sum += delay;
	slice->min = MIN(slice->min, delay);
	slice->max = MAX(slice->max, delay);
	slice->contended |= d->h.contended;
	slice->exhausted |= (d->h.place & FLAG_EXHAUSTED) != 0;
	if (WORST_DELAY(d->h.path) > slice->worst_delay) {
		slice->worst_hop = WORST_HOP(d->h.place);
		slice->worst_delay = WORST_DELAY(d->h.path);
	}
	for (u32 i = 0; i < MAX_LIMITS && delay > s->limits[i]; i++)
		slice->late[i]++;
}

// receive counts a packet, and returns true if it put the slice before it in the message.
INLINE bool receive(struct sink *r, const struct delivery *d, const struct settings *s, struct arrived *message)
{
	int ahead = d->h.packets - r->high;
	if (is_duplicate(r, d->h.packets, ahead))
		return false;
	struct slice *slice = &r->slice;
	u64 unseen = unseen_delay(r, d, s);
	u32 delay = saturate(d->h.delay + unseen), bin = log_index(delay >> 8, 4), slot = 0;
	u32 events = events_of(slice, &d->h, s, ahead, delay, unseen);
	while (slot < SLOTS && slot < slice->used && slice->bins[slot] != bin)
		slot++;
	bool ended = slot >= SLOTS || slice->counts[slot] == 0xffff || slice_ends(slice, s, events, d->now);
	if (ended) {
		message->events = events;
		message->before = *r;
		u32 number = slice->number + MIN(slice->packets, 1);
		__builtin_memset(slice, 0, sizeof(*slice));
		slice->first = d->now;
		slice->number = number;
		slice->path = PATH_HASH(d->h.path);
		slice->hops = HOPS(d->h.place);
		slice->min = delay;
		slice->revision = s->revision;
		slot = 0;
	}
	slice->bins[slot] = bin;
	slice->counts[slot]++;
	slice->used = MAX(slice->used, slot + 1);
	slice->events |= events;
	slice->unseen |= unseen != 0;
	add_to_slice(slice, d, s, delay);

	r->last = d->now;
	r->received++;
	r->received_bytes += d->length;
	if (ahead > 0) {
		r->high = d->h.packets;
		r->high_bytes = d->h.bytes;
		r->high_clock = d->h.clock;
	} else {
		r->filled++;
		r->filled_bytes += d->length;
	}
	return ended;
}

INLINE bool tell_arrived(struct arrived *message, const struct delivery *d)
{
	message->kind = MESSAGE_ARRIVED;
	message->key = d->key;
	message->now = d->now;
	return tell(message, sizeof(*message));
}

// count_delivery is a global function so that the verifier walks it once.
__noinline int count_delivery(const struct delivery *d)
{
	if (!d)
		return 0;
	u32 zero = 0, which = d->bank;
	const struct settings *s = bpf_map_lookup_elem(&settings, &which);
	struct outbox *out = bpf_map_lookup_elem(&outboxes, &zero);
	struct locked_sink *entry = bpf_map_lookup_elem(&deliveries, &d->key);
	if (!entry) {
		static const u64 empty[sizeof(*entry) / 8];
		bpf_map_update_elem(&deliveries, &d->key, empty, BPF_NOEXIST);
		entry = bpf_map_lookup_elem(&deliveries, &d->key);
	}
	if (!s || !out || !entry) {
		count(COUNT_UNCOUNTED, 1);
		return 0;
	}

	struct sink *r = &entry->sink;
	bpf_spin_lock(&entry->lock);
	bool fresh = !entry->started;
	// The source may have begun again, and happened on the same generation.
	bool restarted = !fresh && (int)(d->h.packets - r->high) <= 0 && (int)(d->h.clock - r->high_clock) > RESTART_TICKS;
	if (restarted)
		out->old_life.before = *r;
	if (fresh || restarted)
		begin_life(r, d);
	entry->started = true;
	bool ended = receive(r, d, s, &out->old_slice);
	bpf_spin_unlock(&entry->lock);

	if (restarted)
		tell_arrived(&out->old_life, d);
	if (ended && !tell_arrived(&out->old_slice, d) && fresh) {
		// Only the exporter deletes, so a register that it has not heard of would stay for good.
		bpf_map_delete_elem(&deliveries, &d->key);
		count(COUNT_UNCOUNTED, 1);
	}
	return 0;
}

// pathwise_deliver adds the last hop to a header and counts the packet.
INLINE void pathwise_deliver(const struct flow *flow, u8 generation, struct header *h, u32 length, const struct hop *hop)
{
	if (extend(h, hop))
		report_exhausted(flow, h, hop);
	struct delivery d = {
		.key = { .flow = *flow, .source = SOURCE(bpf_ntohl(h->place)), .generation = generation & 0xf },
		.h = { bpf_ntohl(h->place), bpf_ntohl(h->path), bpf_ntohl(h->delay), bpf_ntohl(h->contended),
		       bpf_ntohl(h->packets), bpf_ntohl(h->bytes), bpf_ntohl(h->clock) },
		.now = hop->now, .departs = departs(hop), .length = length, .bank = hop->bank,
	};
	count_delivery(&d);
}
