// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Drops are counted in the kernel, so that a flood of them costs no messages
// and their number stays exact.
#pragma once

#include "packet.h"

enum drop_fact {
	DROP_HAS_FLOW = 1,
	DROP_AT_QUEUE = 2,
	DROP_LAST_TTL = 4,
	DROP_OUT_OF_HOPS = 8,
};
EXPORT(enum, drop_fact);

struct drop_key {
	struct flow flow;
	u32 port; // that it would have left by
	u32 reason; // enum skb_drop_reason
	u32 facts;
	u32 round;
};

struct drop_counts {
	u64 packets;
	u64 last;
	// These are from the latest packet's header, if it had one.
	u32 path;
	u16 source;
	u8 hops;
	u8 pad;
};

// The process starts a new round, and later takes away the entries of older
// ones, which by then nothing writes.
volatile u32 drop_round;
u64 drops_counted;

MAP(flow_drops, HASH, struct drop_key, struct drop_counts, 1024);
// With no flow in the key there are few keys, so this table has room when the other is full.
MAP(port_drops, HASH, struct drop_key, struct drop_counts, 1024);

INLINE struct drop_counts *drop_entry(void *table, const struct drop_key *key)
{
	struct drop_counts *d = bpf_map_lookup_elem(table, key);
	if (d)
		return d;
	static const struct drop_counts none;
	bpf_map_update_elem(table, key, &none, BPF_NOEXIST);
	return bpf_map_lookup_elem(table, key);
}

INLINE struct drop_counts *count_drop(struct drop_key *key, u32 packets, u64 now)
{
	key->round = drop_round;
	struct drop_counts *d = key->facts & DROP_HAS_FLOW ? drop_entry(&flow_drops, key) : NULL;
	if (!d) {
		key->flow = (struct flow){};
		key->facts &= ~DROP_HAS_FLOW;
		if (!(d = drop_entry(&port_drops, key)))
			return NULL;
	}
	ADD(d->packets, packets);
	d->last = now;
	ADD(drops_counted, 1);
	return d;
}
