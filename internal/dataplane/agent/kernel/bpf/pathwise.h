// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// The path-wise header, and what each hop does to it. docs/pathwise.md is the
// specification, and a test holds this code to the Go reference.
#pragma once

#include "drop_table.h"
#include "port.h"
#include "tag.h"

#define CLOCK_SHIFT 10
#define COLOUR_SHIFT 28
#define WAKE_SHIFT 30
#define STEP_SHIFT 34

#define MAX_HOPS 63
#define FLAG_COLOUR (1 << 6)
#define FLAG_EXHAUSTED (2 << 6)

// header is in network order in a packet, and in host order in the sink.
struct header {
	u32 place; // source:16 hops:6 flags:4 worst hop:6
	u32 path; // worst delay:8 path hash:24
	u32 delay, contended, packets, bytes, clock;
};

#define SOURCE(place) ((place) >> 16)
#define HOPS(place) ((place) >> 10 & 0x3f)
#define WORST_HOP(place) ((place) & 0x3f)
#define WORST_DELAY(path) ((path) >> 24)
#define PATH_HASH(path) ((path) & 0xffffff)

struct pathwise_tag {
	struct tag tag;
	struct header header;
};

// Messages wake the exporter. The process polls for them, so none costs an interrupt.
enum message { MESSAGE_SENDING, MESSAGE_ARRIVED, MESSAGE_STEPPED };
EXPORT(enum, message);
RING(messages, 1 << 21);

INLINE bool tell(void *message, u32 size)
{
	bool lost = bpf_ringbuf_output(&messages, message, size, BPF_RB_NO_WAKEUP);
	if (lost)
		count(COUNT_WAKEUPS_LOST, 1);
	return !lost;
}

struct stepped {
	u32 kind;
	u32 path;
	u64 now;
	u32 in, out;
	u16 source;
	u8 hops;
	u8 pad[5];
};
EXPORT(struct, stepped);

// bit_length has no branches, which would multiply the verifier's work.
INLINE u32 bit_length(u32 v)
{
	v |= v >> 1, v |= v >> 2, v |= v >> 4, v |= v >> 8, v |= v >> 16;
	v -= v >> 1 & 0x55555555;
	v = (v & 0x33333333) + (v >> 2 & 0x33333333);
	return ((v + (v >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

INLINE u32 log_index(u32 v, u32 sub)
{
	u32 shift = bit_length(v >> (sub + 1));
	return (shift << sub) + (v >> shift);
}

INLINE u32 delay_code(u32 ns)
{
	return log_index(ns, 3);
}

INLINE u32 saturate(u64 v)
{
	return MIN(v, 0xffffffff);
}

INLINE u32 stir(u32 x)
{
	x = (x + 0x9e3779b9) * 0x85ebca6b;
	x = (x ^ x >> 15) * 0xc2b2ae35;
	return x ^ x >> 16;
}

#define STEP_SETS 4096
u32 told_steps[STEP_SETS][2];

// announce tells of a step unless a two-way cache says that it has done so in this period.
INLINE void announce(const struct hop *hop, u32 place, u32 before, u32 after)
{
	u32 *set = told_steps[after % STEP_SETS];
	u32 mark = ((before << 8 ^ after >> 12 ^ HOPS(place) << 26) * 0x9e3779b1 + (SOURCE(place) << 16) +
		    ((u32)(hop->now >> STEP_SHIFT) << 1)) | 1;
	if (set[0] == mark || set[1] == mark)
		return;
	struct stepped m = { .kind = MESSAGE_STEPPED, .path = before, .now = hop->now, .in = port_id(hop->in),
			     .out = port_id(hop->out), .source = SOURCE(place), .hops = HOPS(place) };
	if (tell(&m, sizeof(m))) {
		set[1] = set[0];
		set[0] = mark;
	}
}

// extend adds this hop to a header in network order. It returns true if the
// packet has just run out of hops.
INLINE bool extend(struct header *h, const struct hop *hop)
{
	u32 delay = known_delay(hop), place = bpf_ntohl(h->place), path = bpf_ntohl(h->path);
	u32 hops = HOPS(place), worst = WORST_DELAY(path), before = PATH_HASH(path);
	h->delay = bpf_htonl(saturate((u64)bpf_ntohl(h->delay) + delay));
	if (hops == MAX_HOPS) {
		h->place |= bpf_htonl(FLAG_EXHAUSTED);
		return !(place & FLAG_EXHAUSTED);
	}
	if (delay && delay_code(delay) > worst) {
		worst = delay_code(delay);
		place = (place & ~0x3f) | hops;
	}
	if (is_contended(hop))
		h->contended |= bpf_htonl(1u << MIN(hops, 31));
	u32 after = stir(stir(stir(before ^ stir(hop->settings->node)) ^ port_id(hop->in)) ^ port_id(hop->out)) >> 8;
	h->place = bpf_htonl(place + (1 << 10));
	h->path = bpf_htonl(worst << 24 | after);
	announce(hop, place, before, after);
	return false;
}

INLINE void note_header(struct drop_counts *d, const struct header *h)
{
	d->hops = HOPS(bpf_ntohl(h->place));
	d->source = SOURCE(bpf_ntohl(h->place));
	d->path = PATH_HASH(bpf_ntohl(h->path));
}

INLINE void report_exhausted(const struct flow *flow, const struct header *h, const struct hop *hop)
{
	struct drop_key key = { .flow = *flow, .port = port_id(hop->out), .facts = DROP_HAS_FLOW | DROP_OUT_OF_HOPS };
	struct drop_counts *d = count_drop(&key, 1, hop->now);
	if (d)
		note_header(d, h);
}

// pathwise_arrive counts a tagged packet at the port that it came in by.
INLINE void pathwise_arrive(struct __sk_buff *skb, const struct packet *p, const struct port *in)
{
	struct port_counts *c = counts_of(in);
	const struct pathwise_tag *t = tag_in_place(skb, p, sizeof(*t));
	if (!c || !t)
		return;
	u32 colour = bpf_ntohl(t->header.place) >> 6 & 1;
	c->received[colour]++;
	if (last_colour[in->slot % MAX_PORTS] != colour)
		last_colour[in->slot % MAX_PORTS] = colour;
}

INLINE void pathwise_transit(struct __sk_buff *skb, struct packet *p, const struct hop *hop)
{
	struct port_counts *c = counts_of(hop->out);
	struct pathwise_tag *t = tag_in_place(skb, p, sizeof(*t));
	if (!c || !t)
		return;
	if (extend(&t->header, hop)) {
		read_ports(skb, p);
		report_exhausted(&p->flow, &t->header, hop);
	}
	u32 colour = hop->now >> COLOUR_SHIFT & 1;
	t->header.place = (t->header.place & ~bpf_htonl(FLAG_COLOUR)) | bpf_htonl(colour << 6);
	c->sent[colour]++;
}
