// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// A source tags packets to a destination only under a lease, which it earns by
// trials: tagged copies of real packets, which the sink swallows and answers.
// A copy has the size, addresses and ports that the tagged packet would have,
// so whatever would lose the one loses the other first, at no cost to traffic.
#pragma once

#include "hop.h"
#include "tag.h"

// Sizes are leased in classes of 256 bytes, so a path that cannot carry big
// tagged packets still carries small ones.
#define SIZE_CLASSES 8
#define MAX_DESTINATIONS 4096
#define TRIALS_PER_SECOND 5000

struct destination {
	u32 address[4];
};

struct lease {
	u64 until[SIZE_CLASSES]; // on the monotonic clock
	u32 length[SIZE_CLASSES];
};

struct pace {
	u64 next[SIZE_CLASSES];
};

struct sent_trial {
	u64 time;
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

TABLE(leases, HASH, struct destination, struct lease, MAX_DESTINATIONS);
MAP(paces, LRU_HASH, struct destination, struct pace, 2 * MAX_DESTINATIONS);
MAP(sent_trials, LRU_HASH, u64, struct sent_trial, 2 * TRIALS_PER_SECOND);
RING(arrived_trials, 1 << 17);
EXPORT(struct, trial_body);

// alive_until is renewed by the process. Once it has died, nothing new is tagged.
volatile u64 alive_until;

struct budget trial_budget;

INLINE u32 size_class(u32 length)
{
	u32 class = MIN(length >> 8, SIZE_CLASSES - 1);
	barrier_var(class);
	return class % SIZE_CLASSES;
}

INLINE bool trial_due(const struct packet *p, u64 now, u64 gap)
{
	struct pace *pace = bpf_map_lookup_elem(&paces, p->flow.dst);
	if (!pace) {
		static const struct pace fresh;
		bpf_map_update_elem(&paces, p->flow.dst, &fresh, BPF_NOEXIST);
		if (!(pace = bpf_map_lookup_elem(&paces, p->flow.dst)))
			return false;
	}
	u64 *next = &pace->next[size_class(p->length)];
	if (now < *next || !spend(&trial_budget, now >> 30, TRIALS_PER_SECOND))
		return false;
	*next = now + gap;
	return true;
}

INLINE u64 lease_end(const struct flow *f, u32 length)
{
	const struct lease *lease = bpf_map_lookup_elem(&leases, f->dst);
	u32 class = size_class(length);
	return lease && length <= lease->length[class] ? lease->until[class] : 0;
}

// leased reports whether the packet may be tagged. Once a quarter of the lease
// has gone it sends trials, of which any one answered renews it.
INLINE bool leased(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	u64 until = lease_end(&p->flow, p->length), now = hop->now;
	u64 timeout = hop->settings->ack_timeout;
	if (now + timeout * 3 / 4 > until && trial_due(p, now, timeout / 32)) {
		skb->tc_index = NOTE_TRIAL;
		bpf_clone_redirect(skb, hop->out->ifindex, 0);
	}
	return now < until;
}

#define HOP_BYTES 16 // of the agent's own INT-MD metadata

// send_trial tags the copy that leased sent back through the egress hook.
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
	struct sent_trial sent = { .time = clock_now(), .length = p->length };
	__builtin_memcpy(&sent.to, p->flow.dst, sizeof(sent.to));
	if (bpf_map_update_elem(&sent_trials, t.body.nonce, &sent, BPF_ANY) || !grow_tag(skb, p, NEW_TAG))
		return SWALLOW;
	write_tag(skb, p, &t, sizeof(t));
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
