// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Makes room for a tag after the IP header, and takes it out again. The
// original transport header never moves, so the kernel's checksum offsets stay
// right and its checksum needs no change.
#pragma once

#include "packet.h"

INLINE u16 fold(u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return (sum & 0xffff) + (sum >> 16);
}

// set_ip writes the IP header's protocol and length.
INLINE void set_ip(struct __sk_buff *skb, const struct packet *p, u8 proto, u32 length)
{
	if (p->v6) {
		// No checksum of its own absorbs the change, so a NIC's sum over the packet must follow it.
		struct {
			u16 length;
			u8 proto, ttl;
		} fields = { bpf_htons(length - sizeof(struct ipv6hdr)), proto, p->ttl };
		bpf_skb_store_bytes(skb, ETH_HLEN + 4, &fields, sizeof(fields), BPF_F_RECOMPUTE_CSUM);
		return;
	}
	struct iphdr *h = DATA(skb) + ETH_HLEN;
	if ((void *)(h + 1) > DATA_END(skb))
		return;
	// RFC 1624: a checksum that was wrong stays wrong.
	u32 sum = (u16)~bpf_ntohs(h->check) + (u16)~bpf_ntohs(h->tot_len) + (u16)length + (u16)~h->protocol + proto;
	h->tot_len = bpf_htons(length);
	h->protocol = proto;
	h->check = bpf_htons((u16)~fold(sum));
}

// grow_tag adds bytes at the start of the tag, for the caller to fill.
INLINE bool grow_tag(struct __sk_buff *skb, const struct packet *p, u32 bytes)
{
	if (bpf_skb_adjust_room(skb, bytes, BPF_ADJ_ROOM_NET, BPF_F_ADJ_ROOM_FIXED_GSO)) {
		count(COUNT_NO_MEMORY, 1);
		return false;
	}
	set_ip(skb, p, IPPROTO_UDP, p->length + p->tag + bytes);
	return true;
}

INLINE bool strip_tag(struct __sk_buff *skb, const struct packet *p)
{
	if (bpf_skb_adjust_room(skb, -p->tag, BPF_ADJ_ROOM_NET, BPF_F_ADJ_ROOM_FIXED_GSO)) {
		count(COUNT_NO_MEMORY, 1);
		return false;
	}
	set_ip(skb, p, p->flow.proto, p->length);
	bpf_set_hash_invalid(skb);
	return true;
}

// entropy is the tag's source port. It follows the flow, so that ECMP inside
// the domain still spreads flows and keeps each on one path.
INLINE u16 entropy(const struct flow *f)
{
	return 0xc000 | (((u32)f->sport << 16 | f->dport) ^ f->proto) * 0x9e3779b1 >> 18;
}

// start_tag fills in the start of a tag of NEW_TAG bytes.
INLINE void start_tag(struct tag *t, const struct packet *p, const struct settings *s, u8 type)
{
	t->udp.source = bpf_htons(entropy(&p->flow));
	t->udp.dest = bpf_htons(s->udp_port);
	t->udp.len = bpf_htons(p->length - p->header + NEW_TAG);
	t->shim.type = type << 4 | NPT_NEW_UDP << 2;
	t->shim.words = (NEW_TAG - sizeof(*t)) / 4;
	t->shim.proto = p->flow.proto;
}

// tag_in_place returns the first size bytes of the tag, or NULL.
INLINE void *tag_in_place(struct __sk_buff *skb, const struct packet *p, const u32 size)
{
	void *t = DATA(skb) + ETH_HLEN + base_header(p);
	return t + size > DATA_END(skb) ? NULL : t;
}

INLINE void write_tag(struct __sk_buff *skb, const struct packet *p, const void *tag, u32 size)
{
	bpf_skb_store_bytes(skb, ETH_HLEN + base_header(p), tag, size, 0);
}
