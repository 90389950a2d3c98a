// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Reads a packet's IP header, its flow, and whether it carries a tag.
#pragma once

#include "base.h"
#include "rule.h"

#define IPPROTO_ICMP6 58
#define IP_DONT_FRAGMENT 0x4000
#define IP_FRAGMENT_BITS 0x3fff
#define IP_OFFSET_BITS 0x1fff
#define ECN_BITS 3

// A tag is a UDP header, an INT 2.1 shim, and what the shim's type says.
#define SHIM_INT_MD 1
#define SHIM_PATHWISE 7
#define SHIM_TRIAL 15
#define NPT_NEW_UDP 2
#define PATHWISE_VERSION 1
#define MD_HEADER 12
#define NEW_TAG 40 // every kind of tag starts at this size

struct shim {
	u8 type; // type << 4 | NPT << 2
	u8 words; // after the shim
	u8 spare; // path-wise: version << 4 | generation
	u8 proto;
};

struct tag {
	struct udphdr udp;
	struct shim shim;
};

struct packet {
	struct flow flow; // of the packet under the tag; ports only after read_ports
	u32 length; // of the IP packet, without its tag
	u32 header; // of IP, with options
	u32 label; // the DSCP and IPv6's flow label, by which routers may also choose a path
	u32 tag; // the tag's size, or 0
	u8 tag_type;
	u8 v6;
	u8 ttl;
	u8 fragment;
	u8 later_fragment;
	u8 options; // or extension headers
};

INLINE u32 base_header(const struct packet *p)
{
	return p->v6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

INLINE bool proto_has_ports(u8 proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP;
}

// read_tag asks for much more than the port, since ordinary UDP may use it too.
INLINE void read_tag(struct packet *p, const struct tag *t, const void *end, u16 udp_port)
{
	if (p->flow.proto != IPPROTO_UDP || p->fragment || p->options || !udp_port || (void *)(t + 1) > end)
		return;
	if (t->udp.dest != bpf_htons(udp_port) || t->udp.check || (t->shim.type & 0xf) != NPT_NEW_UDP << 2)
		return;
	u8 type = t->shim.type >> 4;
	u32 size = sizeof(*t) + 4 * t->shim.words;
	if (bpf_ntohs(t->udp.len) != p->length - p->header || p->header + size > p->length)
		return;
	bool pathwise = type == SHIM_PATHWISE && t->shim.spare >> 4 == PATHWISE_VERSION;
	if (type == SHIM_INT_MD ? size < sizeof(*t) + MD_HEADER : size != NEW_TAG || !(pathwise || type == SHIM_TRIAL))
		return;
	p->tag = size;
	p->tag_type = type;
	p->length -= size;
	p->flow.proto = t->shim.proto;
}

// read_ip fills a zeroed packet from the IP header at ip, and reports whether there was one.
INLINE bool read_ip(struct packet *p, u16 ether_type, const void *ip, const void *end, u16 udp_port)
{
	if (ether_type == bpf_htons(ETH_P_IP)) {
		const struct iphdr *h = ip;
		if ((void *)(h + 1) > end || h->version != 4 || h->ihl < 5)
			return false;
		p->flow.src[2] = p->flow.dst[2] = bpf_htonl(0xffff);
		p->flow.src[3] = h->saddr;
		p->flow.dst[3] = h->daddr;
		p->flow.proto = h->protocol;
		p->length = bpf_ntohs(h->tot_len);
		p->header = h->ihl * 4;
		p->ttl = h->ttl;
		p->label = h->tos & ~ECN_BITS;
		p->fragment = (h->frag_off & bpf_htons(IP_FRAGMENT_BITS)) != 0;
		p->later_fragment = (h->frag_off & bpf_htons(IP_OFFSET_BITS)) != 0;
		p->options = h->ihl > 5;
		read_tag(p, (void *)(h + 1), end, udp_port);
		return true;
	}
	const struct ipv6hdr *h = ip;
	if (ether_type != bpf_htons(ETH_P_IPV6) || (void *)(h + 1) > end || h->version != 6)
		return false;
	__builtin_memcpy(p->flow.src, &h->saddr, 32);
	p->flow.proto = h->nexthdr;
	p->length = sizeof(*h) + bpf_ntohs(h->payload_len);
	p->header = sizeof(*h);
	p->v6 = true;
	p->ttl = h->hop_limit;
	p->label = *(const u32 *)h & ~bpf_htonl(ECN_BITS << 20);
	p->fragment = h->nexthdr == IPPROTO_FRAGMENT;
	p->options = h->nexthdr == IPPROTO_HOPOPTS || h->nexthdr == IPPROTO_ROUTING || h->nexthdr == IPPROTO_DSTOPTS ||
		     h->nexthdr == IPPROTO_AH;
	read_tag(p, (void *)(h + 1), end, udp_port);
	return true;
}

#define DATA(skb) ((void *)(long)(skb)->data)
#define DATA_END(skb) ((void *)(long)(skb)->data_end)

// HEADERS is as far as the programs read and write in place.
#define HEADERS (ETH_HLEN + sizeof(struct ipv6hdr) + NEW_TAG)

INLINE bool read_packet(struct __sk_buff *skb, struct packet *p, u16 udp_port)
{
	// Some drivers leave all but the Ethernet header in pages.
	if (DATA(skb) + HEADERS > DATA_END(skb))
		bpf_skb_pull_data(skb, MIN(skb->len, HEADERS));
	const struct ethhdr *eth = DATA(skb);
	if ((void *)(eth + 1) > DATA_END(skb) || !read_ip(p, eth->h_proto, eth + 1, DATA_END(skb), udp_port))
		return false;
	// The length field of a GSO packet over 64 kB is zero.
	if (skb->gso_size && !p->tag)
		p->length = skb->len - ETH_HLEN;
	return p->length >= p->header && ETH_HLEN + p->length + p->tag <= skb->len;
}

INLINE bool wants_ports(const struct packet *p)
{
	return proto_has_ports(p->flow.proto) && !p->later_fragment && p->length >= p->header + 4;
}

INLINE void set_ports(struct packet *p, const u16 ports[2])
{
	p->flow.sport = bpf_ntohs(ports[0]);
	p->flow.dport = bpf_ntohs(ports[1]);
	p->flow.has_ports = true;
}

INLINE void read_ports(struct __sk_buff *skb, struct packet *p)
{
	u16 ports[2] = {};
	if (wants_ports(p) && !bpf_skb_load_bytes(skb, ETH_HLEN + p->header + p->tag, ports, sizeof(ports)))
		set_ports(p, ports);
}

// What a packet will be on the wire, once the kernel has cut it into segments.
struct load {
	u32 packets;
	u32 bytes; // of IP, without tags
};

INLINE struct load segments(const struct packet *p, u32 gso_size, u32 transport_header)
{
	u32 headers = p->header + transport_header;
	if (!gso_size || p->length <= headers)
		return (struct load){ 1, p->length };
	u32 n = (p->length - headers + gso_size - 1) / gso_size;
	return (struct load){ n, p->length + (n - 1) * headers };
}

#define TCP_OFFSET_AT 12

INLINE struct load load_of(struct __sk_buff *skb, const struct packet *p)
{
	u32 gso_size = skb->gso_size;
	u8 tcp_offset = 0;
	if (gso_size && p->flow.proto == IPPROTO_TCP)
		bpf_skb_load_bytes(skb, ETH_HLEN + p->header + TCP_OFFSET_AT, &tcp_offset, 1);
	return segments(p, gso_size, tcp_offset ? (tcp_offset >> 4) * 4 : sizeof(struct udphdr));
}
