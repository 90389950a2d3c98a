// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A packet leaves the domain. Its tag comes off as it arrives at its sink, so
// that the sink's routing, firewall and MTU check see the packet that was
// sent. The tag is parked until the packet has met its last queue.
#pragma once

#include "intmd.h"
#include "report.h"
#include "sink.h"
#include "trial.h"

// The tag is always this far into the quote, with its IP header just before.
#define TAG_AT sizeof(struct ipv6hdr)
#define MAX_PARKED_TAG (QUOTE - TAG_AT - TRANSPORT_QUOTE)

struct parked {
	struct quote quote;
	struct flow flow; // as it arrived, before any NAT
	u32 length;
	u16 tag;
	u16 start, end;
	u8 tag_type;
	u8 waiting;
};

// Each CPU takes turns round its own share of the slots.
#define PARKING_SLOTS (NOTE_VALUE + 1)
MAP(parking, ARRAY, u32, struct parked, PARKING_SLOTS);
MAP(parking_turn, PERCPU_ARRAY, u32, u32, 1);
volatile const u32 slots_per_cpu = 1;

// take_tag copies the tag to a slot and strips it.
INLINE struct parked *take_tag(struct __sk_buff *skb, struct packet *p, u32 *slot)
{
	u32 zero = 0, *turn = bpf_map_lookup_elem(&parking_turn, &zero);
	if (!turn)
		return NULL;
	*slot = (bpf_get_smp_processor_id() * slots_per_cpu + *turn % slots_per_cpu) % PARKING_SLOTS;
	u32 key = *slot;
	struct parked *parked = bpf_map_lookup_elem(&parking, &key);
	if (!parked)
		return NULL;
	// A slot whose packet has gone is used again at once, while it is in the cache.
	if (parked->waiting) {
		key = *slot = (bpf_get_smp_processor_id() * slots_per_cpu + ++*turn % slots_per_cpu) % PARKING_SLOTS;
		if (!(parked = bpf_map_lookup_elem(&parking, &key)))
			return NULL;
	}
	read_ports(skb, p);
	u32 size = quote_size(p, QUOTE - sizeof(struct iphdr)), start = p->v6 ? 0 : TAG_AT - sizeof(struct iphdr);
	bpf_skb_load_bytes(skb, ETH_HLEN, parked->quote.bytes + start, size);
	parked->start = start;
	parked->end = start + size;
	parked->flow = p->flow;
	parked->length = p->length;
	parked->tag = p->tag;
	parked->tag_type = p->tag_type;
	parked->waiting = false;
	if (!strip_tag(skb, p))
		return NULL;
	count(COUNT_STRIPPED, 1);
	return parked;
}

// unpark finds the tag that was taken off this packet.
INLINE struct parked *unpark(u32 note, const struct packet *p, const struct hop *hop)
{
	if ((note & NOTE_KIND) != NOTE_PARKED || !from_core(hop))
		return NULL;
	u32 slot = note & NOTE_VALUE;
	struct parked *parked = bpf_map_lookup_elem(&parking, &slot);
	if (!parked || !parked->waiting || parked->length != p->length) {
		count(COUNT_UNCOUNTED, 1);
		return NULL;
	}
	return parked;
}

// put_back tags a packet again, which carries its tag through a managed queue.
INLINE bool put_back(struct __sk_buff *skb, const struct packet *p, struct parked *parked)
{
	parked->waiting = false;
	u64 size = parked->tag;
	barrier_var(size);
	if (size < sizeof(struct tag) || size > MAX_PARKED_TAG || p->tag || !grow_tag(skb, p, size))
		return false;
	write_tag(skb, p, parked->quote.bytes + TAG_AT, size);
	return true;
}

INLINE bool is_discarded(const struct parked *parked)
{
	return parked->tag_type == SHIM_INT_MD && ((struct md_tag *)(parked->quote.bytes + TAG_AT))->flags & MD_DISCARD;
}

// deliver counts or reports a packet whose last hop is known.
INLINE void deliver(struct parked *parked, const struct hop *hop)
{
	parked->waiting = false;
	if (parked->tag_type == SHIM_PATHWISE) {
		struct pathwise_tag *t = (void *)(parked->quote.bytes + TAG_AT);
		pathwise_deliver(&parked->flow, t->tag.shim.spare, &t->header, parked->length, hop);
		return;
	}
	struct packet_report *r = reserve_report(hop, 1);
	if (!r) {
		count(COUNT_REPORTS_SKIPPED, 1);
		return;
	}
	r->quote = parked->quote;
	r->start = parked->start;
	r->end = parked->end;
	submit_report(r);
}

enum way {
	WAY_ELSEWHERE, // to this host, or by a device that is not the agent's
	WAY_OUT, // by an edge port, unless routing drops it
	WAY_BACK, // into the domain again
};

// way_on asks routing where the packet will go.
INLINE enum way way_on(struct __sk_buff *skb, const struct packet *p, const struct port *in)
{
	enum { AF_INET = 2, AF_INET6 = 10 };
	struct bpf_fib_lookup route = { .family = p->v6 ? AF_INET6 : AF_INET, .l4_protocol = p->flow.proto, .ifindex = in->ifindex,
					.tot_len = p->length }; // or the MTU would be held against the tag too
	if (p->v6) {
		__builtin_memcpy(route.ipv6_src, p->flow.src, 16);
		__builtin_memcpy(route.ipv6_dst, p->flow.dst, 16);
	} else {
		route.ipv4_src = p->flow.src[3];
		route.ipv4_dst = p->flow.dst[3];
	}
	switch (bpf_fib_lookup(skb, &route, sizeof(route), 0)) {
	case BPF_FIB_LKUP_RET_SUCCESS:
	case BPF_FIB_LKUP_RET_NO_NEIGH: {
		const struct port *out = find_port(route.ifindex);
		return !out ? WAY_ELSEWHERE : out->core ? WAY_BACK : WAY_OUT;
	}
	case BPF_FIB_LKUP_RET_BLACKHOLE:
	case BPF_FIB_LKUP_RET_UNREACHABLE:
	case BPF_FIB_LKUP_RET_PROHIBIT:
		return WAY_OUT;
	}
	return WAY_ELSEWHERE;
}

// arrive_at_sink handles a tagged packet for one of this node's own prefixes.
INLINE int arrive_at_sink(struct __sk_buff *skb, struct packet *p, struct hop *hop, u32 sink)
{
	// A packet that is sent back is not delivered: it may be in a loop. Trials go the same way.
	enum way way = way_on(skb, p, hop->in);
	if (way == WAY_BACK)
		return PASS;
	if (p->tag_type == SHIM_TRIAL) {
		if (sink & SINK_ANSWERS)
			answer_trial(skb, p);
		return SWALLOW;
	}
	u32 slot = 0;
	struct parked *parked = take_tag(skb, p, &slot);
	if (!parked)
		return PASS;
	bool discard = is_discarded(parked);
	if (!discard && parked->tag <= MAX_PARKED_TAG && way == WAY_OUT && !hop->in->filtered) {
		parked->waiting = true;
		set_note(skb, NOTE_PARKED | slot);
		return PASS;
	}
	hop->now = clock_now();
	deliver(parked, hop);
	return discard ? SWALLOW : PASS;
}

INLINE bool may_be_refused(const struct hop *hop)
{
	const u64 lately = 1000000000;
	return hop->queue && !hop->waited && (hop->nearly_full || hop->now < full_until[hop->out->slot % MAX_PORTS] + lately);
}

// leave delivers a stripped packet that is about to queue. If the queue
// refused it, it would be lost but counted. So where that may happen a copy
// goes in its place, as sending a copy returns the qdisc's answer.
INLINE int leave(struct __sk_buff *skb, struct parked *parked, const struct hop *hop)
{
	int verdict = is_discarded(parked) ? SWALLOW : PASS;
	if (verdict == PASS && may_be_refused(hop)) {
		enum { NET_XMIT_DROP = 1, ENOBUFS = 105 };
		parked->waiting = true;
		skb->tc_index = NOTE_DONE | WAS_TAGGED;
		long answer = bpf_clone_redirect(skb, hop->out->ifindex, 0);
		if (answer == NET_XMIT_DROP || answer == -ENOBUFS) {
			parked->waiting = false;
			return SWALLOW;
		}
		verdict = answer < 0 ? PASS : SWALLOW;
	}
	deliver(parked, hop);
	return verdict;
}
