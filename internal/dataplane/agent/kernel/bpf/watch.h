// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Which flows are watched, and where they leave the domain.
#pragma once

#include "packet.h"

#define MAX_RULES 256

MAP(rules, ARRAY, u32, struct rule, 2 * MAX_RULES);

// is_watched goes by the first rule that matches. It is a global function so
// that the verifier walks its loop once.
__noinline int is_watched(const struct flow *f, u32 bank, u32 count)
{
	if (!f)
		return false;
	for (u32 i = 0; i < MAX_RULES && i < count; i++) {
		u32 key = bank * MAX_RULES + i;
		const struct rule *r = bpf_map_lookup_elem(&rules, &key);
		if (r && rule_matches(r, f))
			return !r->skip;
	}
	return false;
}

enum sink_flag {
	SINK_REMOTE = 1, // another node strips
	SINK_STRIPS = 2, // this one does
	SINK_ANSWERS = 4, // and means to go on, so it answers trials
};

struct prefix {
	u32 bits;
	u32 address[4];
};

TABLE(sinks, LPM_TRIE, struct prefix, u32, 4 * 4096);
EXPORT(enum, sink_flag);

INLINE u32 sink_of(const struct flow *f)
{
	struct prefix key = { 128, { f->dst[0], f->dst[1], f->dst[2], f->dst[3] } };
	const u32 *flags = bpf_map_lookup_elem(&sinks, &key);
	return flags ? *flags : 0;
}
