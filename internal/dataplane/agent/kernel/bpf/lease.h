// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A source tags a packet only under a lease. The process grants them, as the
// trials of trial.h are answered.
#pragma once

#include "packet.h"

// Sizes are leased in classes of 256 bytes, so a path that cannot carry big
// tagged packets still carries small ones.
#define SIZE_CLASSES 8
#define MAX_LANES 32768
#define MAX_DESTINATIONS 4096

// A lease is for a lane: the packets that routers have no way to tell apart,
// and that therefore share a path.
struct lease {
	u64 until[SIZE_CLASSES]; // on the monotonic clock
	u32 length[SIZE_CLASSES];
};

struct destination {
	u32 address[4];
};

// An open lease is for all the lanes to a destination, once so many of them
// have got through that every path must have been tried.
struct open_lease {
	u64 until;
	u32 length;
	u32 pad;
};

TABLE(leases, HASH, u64, struct lease, MAX_LANES);
TABLE(open_leases, HASH, struct destination, struct open_lease, MAX_DESTINATIONS);

// alive_until is renewed by the process. Once it has died, nothing new is tagged.
volatile u64 alive_until;

INLINE u64 blend(u64 hash, u32 high, u32 low)
{
	hash = (hash ^ ((u64)high << 32 | low)) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

// lane_of needs the packet's ports to have been read.
INLINE u64 lane_of(const struct packet *p)
{
	const struct flow *f = &p->flow;
	u64 hash = blend(blend(f->proto, 0, p->label), f->sport, f->dport);
#pragma unroll
	for (int i = 0; i < 4; i++)
		hash = blend(hash, f->src[i], f->dst[i]);
	return hash;
}

INLINE u32 size_class(u32 length)
{
	u32 class = MIN(length >> 8, SIZE_CLASSES - 1);
	barrier_var(class);
	return class % SIZE_CLASSES;
}

INLINE u64 lease_end(u64 lane, u32 length)
{
	const struct lease *lease = bpf_map_lookup_elem(&leases, &lane);
	u32 class = size_class(length);
	return lease && length <= lease->length[class] ? lease->until[class] : 0;
}

INLINE u64 open_lease_end(const struct flow *f, u32 length)
{
	const struct open_lease *lease = bpf_map_lookup_elem(&open_leases, f->dst);
	return lease && length <= lease->length ? lease->until : 0;
}
