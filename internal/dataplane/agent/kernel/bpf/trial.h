// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A source earns its leases by trials: tagged copies of real packets, which the
// sink swallows and answers. A copy has the size, addresses and ports that the
// tagged packet would have, so whatever would lose the one loses the other
// first, at no cost to traffic.
#pragma once

#include "hop.h"
#include "lease.h"
#include "tag.h"

// In a budget period, a port's trials may have its speed in bit/s over 2^10 in bytes: 6% of it.
#define TRIAL_SHARE_SHIFT 10
#define LONGEST_GAP (1 << 29) // ns

struct pace {
	u64 next[SIZE_CLASSES];
	u32 gap[SIZE_CLASSES];
};

struct sent_trial {
	u64 nonce;
	u64 time;
	u64 lane;
	struct destination to;
	u32 length;
	u32 pad;
};

struct trial_body {
	u8 growth; // bytes that each hop adds, as it would to an INT-MD stack
	u8 hops_left;
	u8 pad[2];
	u32 nonce[2];
	u32 answer_to[4];
};

struct trial {
	struct tag tag;
	struct trial_body body;
};

MAP(paces, LRU_HASH, u64, struct pace, MAX_LANES / 2);
RING(sent_trials, 1 << 20);
RING(arrived_trials, 1 << 19);
EXPORT(struct, sent_trial);
EXPORT(struct, trial_body);

// Any tc filter can put a class id in tc_index, so the note alone must not turn
// a real packet into a trial. A copy is made one within the call that sends it.
MAP(cloning, PERCPU_ARRAY, u32, u32, 1);

INLINE u32 *cloning_flag(void)
{
	u32 zero = 0;
	return bpf_map_lookup_elem(&cloning, &zero);
}

INLINE bool is_cloning(void)
{
	const u32 *flag = cloning_flag();
	return flag && *flag;
}

INLINE void clone_as_trial(struct __sk_buff *skb, const struct port *out)
{
	u32 *flag = cloning_flag();
	if (!flag)
		return;
	*flag = true;
	skb->tc_index = NOTE_TRIAL;
	bpf_clone_redirect(skb, out->ifindex, 0);
	*flag = false;
}

struct budget trial_budget;
struct budget trial_bytes[MAX_PORTS];

// trial_due paces a lane's trials. One with no lease tries ever less often, and
// has only the first half of the budgets, so new flows cannot crowd out renewals.
INLINE bool trial_due(u64 lane, u32 length, bool renews, const struct hop *hop)
{
	u64 now = hop->now, period = now >> BUDGET_PERIOD_SHIFT, speed = hop->out->speed;
	struct budget *bytes = &trial_bytes[hop->out->slot % MAX_PORTS];
	if (!has_room(&trial_budget, period, hop->settings->trial_budget >> !renews) ||
	    !has_room(bytes, period, (speed - 1) >> TRIAL_SHARE_SHIFT >> !renews))
		return false;
	struct pace *pace = bpf_map_lookup_elem(&paces, &lane);
	if (!pace) {
		static const struct pace fresh;
		bpf_map_update_elem(&paces, &lane, &fresh, BPF_NOEXIST);
		if (!(pace = bpf_map_lookup_elem(&paces, &lane)))
			return false;
	}
	u32 class = size_class(length);
	if (now < pace->next[class])
		return false;
	u64 timeout = hop->settings->ack_timeout, gap = renews ? 0 : 2 * (u64)pace->gap[class];
	pace->gap[class] = gap = MIN(MAX(gap, timeout / 32), MIN(timeout / 4, LONGEST_GAP));
	pace->next[class] = now + gap;
	ADD(trial_budget.spent, 1);
	ADD(bytes->spent, length + NEW_TAG);
	return true;
}

// leased reports whether the packet may be tagged. Once a quarter of its lane's
// lease has gone it sends trials, of which any one answered renews it. Lanes
// under an open lease are tried too, since a trial that fails ends that.
INLINE bool leased(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	u64 lane = lane_of(p), until = lease_end(lane, p->length), now = hop->now;
	if (now + hop->settings->ack_timeout * 3 / 4 <= until)
		return true;
	if (trial_due(lane, p->length, now < until, hop))
		clone_as_trial(skb, hop->out);
	return now < until || now < open_lease_end(&p->flow, p->length);
}

#define HOP_BYTES 16 // of the agent's own INT-MD metadata

// forbid_fragments keeps an IPv4 trial whole. It has its original's id, so a
// host could otherwise piece the two together.
INLINE void forbid_fragments(struct __sk_buff *skb, const struct packet *p)
{
	struct iphdr *h = DATA(skb) + ETH_HLEN;
	if (p->v6 || (void *)(h + 1) > DATA_END(skb) || h->frag_off & bpf_htons(IP_DONT_FRAGMENT))
		return;
	h->frag_off |= bpf_htons(IP_DONT_FRAGMENT);
	h->check = bpf_htons((u16)~fold((u16)~bpf_ntohs(h->check) + IP_DONT_FRAGMENT));
}

// send_trial tags the copy that clone_as_trial sent back through the egress hook.
INLINE int send_trial(struct __sk_buff *skb, struct packet *p, const struct settings *s)
{
	read_ports(skb, p);
	struct trial t = { .body.nonce = { bpf_get_prandom_u32(), bpf_get_prandom_u32() } };
	start_tag(&t.tag, p, s, SHIM_TRIAL);
	__builtin_memcpy(t.body.answer_to, s->address, sizeof(s->address));
	if (s->mode == MODE_INT_MD) {
		t.body.growth = HOP_BYTES;
		t.body.hops_left = s->max_hops - 1;
	}
	struct sent_trial sent = { .time = clock_now(), .lane = lane_of(p), .length = p->length };
	__builtin_memcpy(&sent.nonce, t.body.nonce, sizeof(sent.nonce));
	__builtin_memcpy(&sent.to, p->flow.dst, sizeof(sent.to));
	if (!grow_tag(skb, p, NEW_TAG) || bpf_ringbuf_output(&sent_trials, &sent, sizeof(sent), BPF_RB_NO_WAKEUP))
		return SWALLOW;
	write_tag(skb, p, &t, sizeof(t));
	forbid_fragments(skb, p);
	count(COUNT_TRIALS_SENT, 1);
	return PASS;
}

INLINE void forward_trial(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	struct trial *t = tag_in_place(skb, p, sizeof(*t));
	if (!t || !t->body.hops_left)
		return;
	u32 growth = t->body.growth, length = p->length + p->tag + growth;
	if (length > hop->out->mtu || bpf_skb_change_tail(skb, ETH_HLEN + length, 0))
		return;
	set_ip(skb, p, IPPROTO_UDP, length);
	if ((t = tag_in_place(skb, p, sizeof(*t)))) {
		t->tag.udp.len = bpf_htons(length - p->header);
		t->body.hops_left--;
	}
}

// answer_trial has the process answer, so a sink whose process is dead falls silent.
INLINE void answer_trial(struct __sk_buff *skb, const struct packet *p)
{
	const struct trial *t = tag_in_place(skb, p, sizeof(*t));
	if (!t)
		return;
	struct trial_body body = t->body;
	bpf_ringbuf_output(&arrived_trials, &body, sizeof(body), 0);
	count(COUNT_TRIALS_RECEIVED, 1);
}
