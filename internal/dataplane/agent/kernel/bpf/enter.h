// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A watched packet enters the domain, and is tagged if nothing can come of it.
#pragma once

#include "intmd.h"
#include "sink.h"
#include "source.h"
#include "trial.h"
#include "watch.h"

// obstacle returns the counter for why the packet cannot be measured, or COUNT_TAGGED.
INLINE u32 obstacle(const struct __sk_buff *skb, const struct packet *p)
{
	if (skb->gso_size)
		return COUNT_GSO;
	if (p->fragment || (proto_has_ports(p->flow.proto) && !p->flow.has_ports))
		return COUNT_FRAGMENT;
	return p->options ? COUNT_OPTIONS : COUNT_TAGGED;
}

// make_room returns COUNT_TAGGED once the packet has room for a tag, or the counter for why not.
INLINE u32 make_room(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	if (p->ttl < hop->settings->min_ttl)
		return COUNT_LOW_TTL;
	if (p->length + NEW_TAG > hop->out->mtu)
		return COUNT_TOO_BIG;
	if (!leased(skb, p, hop))
		return COUNT_UNACKNOWLEDGED;
	return grow_tag(skb, p, NEW_TAG) ? COUNT_TAGGED : COUNT_NO_MEMORY;
}

// enter returns the size of the tag that it added.
INLINE u32 enter(struct __sk_buff *skb, struct packet *p, const struct hop *hop, struct load load)
{
	const struct settings *s = hop->settings;
	if (hop->now >= alive_until)
		return 0;
	u32 sink = sink_of(&p->flow);
	// Between two edge ports this node is source and sink, and no tag is needed.
	bool local = !hop->out->core;
	if (!(sink & (local ? SINK_ANSWERS : SINK_REMOTE)))
		return 0;
	read_ports(skb, p);
	if (!is_watched(&p->flow, hop->bank, s->rules))
		return 0;

	bool pathwise = s->mode == MODE_PATHWISE;
	struct source *r = pathwise && !p->later_fragment ? source_of(&p->flow, entered(hop)) : NULL;
	u32 outcome = obstacle(skb, p);
	if (outcome == COUNT_TAGGED && pathwise && !r)
		outcome = COUNT_TABLE_FULL;
	if (outcome == COUNT_TAGGED && !local)
		outcome = make_room(skb, p, hop);
	if (outcome != COUNT_NO_MEMORY)
		count(outcome, load.packets);
	if (r && (outcome == COUNT_TAGGED || outcome == COUNT_UNACKNOWLEDGED))
		r->withheld = outcome == COUNT_UNACKNOWLEDGED;
	if (outcome != COUNT_TAGGED) {
		if (r)
			count_untagged(r, load);
		return 0;
	}
	if (!r) {
		md_source(skb, p, hop);
		return NEW_TAG;
	}
	struct pathwise_tag t = {};
	start_tag(&t.tag, p, s, SHIM_PATHWISE);
	t.tag.shim.spare = start_header(&t.header, r, p->length, hop);
	if (local) {
		pathwise_deliver(&p->flow, t.tag.shim.spare, &t.header, p->length, hop);
		return 0;
	}
	write_tag(skb, p, &t, sizeof(t));
	pathwise_transit(skb, p, hop);
	return NEW_TAG;
}
