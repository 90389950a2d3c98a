// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A flow, and a rule that picks flows out, for watch lists and for marks.
#pragma once

#include "common.h"

// Addresses are in network order, with IPv4 mapped into IPv6. Ports are in host order.
struct flow {
	u32 src[4], dst[4];
	u16 sport, dport;
	u8 proto;
	u8 has_ports;
	u8 pad[2];
};

struct rule {
	u32 src[4], dst[4];
	u32 src_mask[4], dst_mask[4];
	u16 sport_low, sport_high, dport_low, dport_high;
	u8 proto;
	u8 needs_proto;
	u8 needs_ports;
	u8 only6; // as IPv4 lies inside ::/0
	u8 pad[3];
	u8 skip; // a flow that matches is not watched
};

INLINE bool rule_matches(const struct rule *r, const struct flow *f)
{
	u32 differs = 0;
#pragma unroll
	for (int i = 0; i < 4; i++)
		differs |= ((f->src[i] ^ r->src[i]) & r->src_mask[i]) | ((f->dst[i] ^ r->dst[i]) & r->dst_mask[i]);
	bool is4 = !(f->dst[0] | f->dst[1]) && f->dst[2] == bpf_htonl(0xffff);
	if (differs || (r->only6 && is4) || (r->needs_proto && f->proto != r->proto))
		return false;
	return !r->needs_ports || (f->has_ports && f->sport >= r->sport_low && f->sport <= r->sport_high &&
				   f->dport >= r->dport_low && f->dport <= r->dport_high);
}
