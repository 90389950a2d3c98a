// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// INT-MD as in INT 2.1: each hop pushes its metadata on a stack in the packet.
#pragma once

#include "hop.h"
#include "tag.h"

#define MD_VERSION 2
#define MD_DISCARD 8
#define MD_EXCEEDED 4
#define MD_OVER_MTU 2
// The agent asks for, and can give, node id, ports, hop latency and queue.
#define MD_KNOWN 0xf000
#define MD_KNOWN_WORDS 4
#define MD_MAX_WORDS 31

struct md_tag {
	struct tag tag;
	u8 flags; // version << 4 | flags
	u8 reserved;
	u8 hop_words;
	u8 remaining;
	u16 instructions;
	u16 domain, domain_instructions, domain_flags;
};

struct first_md_tag {
	struct md_tag md;
	u32 hop[MD_KNOWN_WORDS];
};

INLINE void describe_hop(u32 words[MD_KNOWN_WORDS], const struct hop *hop)
{
	words[0] = bpf_htonl(hop->settings->node);
	words[1] = bpf_htonl(port_id(hop->in) << 16 | (port_id(hop->out) & 0xffff));
	words[2] = bpf_htonl(MAX(hop->delay, 1)); // 0 is what switches that cannot measure say
	words[3] = bpf_htonl(hop->delay == NO_DELAY ? 0xffffffff : MIN(hop->queue, 0xfffffe));
}

INLINE void md_source(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	struct first_md_tag t = { .md = { .flags = MD_VERSION << 4, .hop_words = MD_KNOWN_WORDS,
					  .remaining = hop->settings->max_hops - 1, .instructions = bpf_htons(MD_KNOWN) } };
	start_tag(&t.md.tag, p, hop->settings, SHIM_INT_MD);
	describe_hop(t.hop, hop);
	write_tag(skb, p, &t, sizeof(t));
}

// write_hop gives the fields asked for, with all ones for those it does not know.
INLINE void write_hop(struct __sk_buff *skb, u32 at, u32 instructions, u32 size, const struct hop *hop)
{
	u32 words[MD_KNOWN_WORDS];
	describe_hop(words, hop);
	if ((instructions & MD_KNOWN) == MD_KNOWN && size == sizeof(words)) {
		bpf_skb_store_bytes(skb, at, words, sizeof(words), 0);
		return;
	}
	static const u32 unknown[MD_MAX_WORDS + 1] = { [0 ... MD_MAX_WORDS] = 0xffffffff };
	u64 fill = size - 1;
	barrier_var(fill);
	bpf_skb_store_bytes(skb, at, unknown, fill % sizeof(unknown) + 1, 0);
	u32 end = at + size;
#pragma unroll
	for (int i = 0; i < MD_KNOWN_WORDS; i++) {
		if (instructions & 0x8000 >> i && at < end) {
			bpf_skb_store_bytes(skb, at, &words[i], 4, 0);
			at += 4;
		}
	}
}

INLINE void md_transit(struct __sk_buff *skb, const struct packet *p, const struct hop *hop)
{
	struct md_tag *old = tag_in_place(skb, p, sizeof(*old));
	if (!old || old->flags >> 4 != MD_VERSION)
		return;
	u32 words = old->hop_words & MD_MAX_WORDS, size = 4 * words;
	if (!old->remaining || old->tag.shim.words + words > 0xff) {
		old->flags |= MD_EXCEEDED;
		return;
	}
	if (p->length + p->tag + size > hop->out->mtu) {
		old->flags |= MD_OVER_MTU;
		return;
	}
	struct md_tag t = *old;
	t.remaining--;
	t.tag.shim.words += words;
	t.tag.udp.len = bpf_htons(bpf_ntohs(t.tag.udp.len) + size);
	if (!size || !grow_tag(skb, p, size))
		return;
	write_tag(skb, p, &t, sizeof(t));
	write_hop(skb, ETH_HLEN + base_header(p) + sizeof(t), bpf_ntohs(t.instructions), size, hop);
}
