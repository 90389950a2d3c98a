// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// The path-wise source: counts each flow, and starts the header.
#pragma once

#include "pathwise.h"

// The counters are atomic and there is no lock, because the drop tracer adds
// to them and tracing programs cannot take one.
struct source {
	u64 born, last;
	u64 packets, bytes;
	u64 untagged, untagged_bytes;
	u8 generation;
	u8 withheld;
	u8 pad[6];
	u64 woken; // 1 + the wake period in which the exporter was last told
};

struct sending {
	u32 kind;
	struct flow flow;
	u32 pad;
	u64 now;
};
EXPORT(struct, sending);

TABLE(sources, HASH, struct flow, struct source, 1); // the loader sets the size
u32 generations;

// source_of finds or makes a flow's register, and sees that the exporter knows of it.
INLINE struct source *source_of(const struct flow *flow, u64 now)
{
	struct source *r = bpf_map_lookup_elem(&sources, flow);
	bool fresh = !r;
	if (fresh) {
		// The clock is mixed in so that a restart seldom repeats a generation.
		struct source first = { .born = now, .last = now, .generation = (generations + 1 + (now >> 20)) & 0xf };
		bpf_map_update_elem(&sources, flow, &first, BPF_NOEXIST);
		if (!(r = bpf_map_lookup_elem(&sources, flow)))
			return NULL;
		generations++;
	}
	r->last = now;
	u64 period = 1 + (now >> WAKE_SHIFT);
	if (r->woken == period)
		return r;
	struct sending m = { .kind = MESSAGE_SENDING, .flow = *flow, .now = now };
	if (tell(&m, sizeof(m))) {
		r->woken = period;
	} else if (fresh) {
		// Only the exporter deletes, so a register that it has not heard of would stay for good.
		bpf_map_delete_elem(&sources, flow);
		return NULL;
	}
	return r;
}

INLINE void count_untagged(struct source *r, struct load load)
{
	ADD(r->untagged, load.packets);
	ADD(r->untagged_bytes, load.bytes);
}

// start_header counts a packet, and returns its generation byte.
INLINE u8 start_header(struct header *h, struct source *r, u32 length, const struct hop *hop)
{
	h->place = bpf_htonl(hop->settings->node << 16);
	h->packets = bpf_htonl((u32)ADD(r->packets, 1) + 1);
	h->bytes = bpf_htonl((u32)ADD(r->bytes, length) + length);
	h->clock = bpf_htonl((u32)(entered(hop) >> CLOCK_SHIFT));
	return PATHWISE_VERSION << 4 | r->generation;
}
