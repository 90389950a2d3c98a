// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Finds the innermost packet of a frame, as package wire/packet does. The
// global functions are so that the verifier walks each of them once.
#pragma once

#include "rule.h"
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/in.h>

#define MAX_TAGS 6
#define MAX_EXTENSIONS 6
#define ETHER_BRIDGED 0x6558

struct packet {
	u32 src[4], dst[4]; // IPv4 is mapped into IPv6
	u32 ip_at, transport_at, payload_at, length;
	u32 id, sport, dport, ether_type;
	u32 version, dscp, proto, later_fragment, has_proto, has_ports;
};

// word returns the four bytes at an offset as a number, or 0 past the end.
__noinline u32 word(struct __sk_buff *skb, u32 at)
{
	u32 w = 0;
	bpf_skb_load_bytes(skb, at, &w, sizeof(w));
	return bpf_ntohl(w);
}

__noinline u32 byte(struct __sk_buff *skb, u32 at)
{
	u8 b = 0;
	bpf_skb_load_bytes(skb, at, &b, sizeof(b));
	return b;
}

__noinline int read_transport(struct __sk_buff *skb, struct packet *p, u32 proto, u32 at)
{
	if (!p)
		return 0;
	u32 length = skb->len;
	if (at > length)
		at = length;
	u32 left = length - at;
	p->transport_at = p->payload_at = at;
	p->proto = proto;
	p->has_proto = 1;
	if (left < 4 || p->later_fragment)
		return 0;
	if (proto == IPPROTO_UDP) {
		if (left >= 8)
			p->payload_at += 8;
	} else if (proto == IPPROTO_TCP) {
		u32 size = (byte(skb, at + 12) >> 4) * 4;
		if (size >= 20 && size <= left)
			p->payload_at += size;
	} else if (proto != IPPROTO_SCTP && proto != IPPROTO_UDPLITE) {
		return 0;
	}
	u32 ports = word(skb, at);
	p->has_ports = 1;
	p->sport = ports >> 16;
	p->dport = ports & 0xffff;
	return 0;
}

INLINE void read_ipv4(struct __sk_buff *skb, struct packet *p, u32 at)
{
	u32 h[5] = {};
	if (bpf_skb_load_bytes(skb, at, h, sizeof(h)))
		return;
	u32 first = bpf_ntohl(h[0]), second = bpf_ntohl(h[1]), size = (first >> 24 & 0xf) * 4;
	if (first >> 28 != 4 || size < sizeof(h))
		return;
	p->version = 4;
	p->dscp = first >> 18 & 0x3f;
	p->length = first & 0xffff;
	p->id = second >> 16;
	p->later_fragment = second & 0x1fff;
	p->src[2] = p->dst[2] = bpf_htonl(0xffff);
	p->src[3] = h[3];
	p->dst[3] = h[4];
	read_transport(skb, p, bpf_ntohl(h[2]) >> 16 & 0xff, at + size);
}

enum { HOP_BY_HOP = 0, ROUTING = 43, FRAGMENT = 44, AUTH = 51, DESTINATION = 60 };

__noinline int is_extension(u32 next)
{
	return next == HOP_BY_HOP || next == ROUTING || next == FRAGMENT || next == AUTH || next == DESTINATION;
}

__noinline int read_ipv6(struct __sk_buff *skb, struct packet *p, u32 at)
{
	u32 first = word(skb, at), second = word(skb, at + 4);
	if (!p || first >> 28 != 6 || bpf_skb_load_bytes(skb, at + 24, p->dst, 16) || bpf_skb_load_bytes(skb, at + 8, p->src, 16))
		return 0;
	p->version = 6;
	p->dscp = first >> 22 & 0x3f;
	p->length = 40 + (second >> 16);
	u32 next = second >> 8 & 0xff;
	at += 40;
	for (int i = 0; i < MAX_EXTENSIONS && !p->later_fragment && is_extension(next); i++) {
		u32 h = word(skb, at), kind = next;
		at += 8 + (kind == FRAGMENT ? 0 : (h >> 16 & 0xff) * (kind == AUTH ? 4 : 8));
		if (at > skb->len) {
			p->transport_at = p->payload_at = skb->len;
			return 0;
		}
		next = h >> 24;
		if (kind == FRAGMENT) {
			p->later_fragment = h & 0xfff8;
			if (h & 1)
				break;
		}
	}
	return read_transport(skb, p, next, at);
}

// read_packet fills a zeroed p from what follows an EtherType.
__noinline int read_packet(struct __sk_buff *skb, struct packet *p, u32 type, u32 at)
{
	if (!p)
		return 0;
	if (type == ETHER_BRIDGED) {
		at += ETH_HLEN;
		type = word(skb, at - 4) & 0xffff;
	}
	for (int i = 0; i < MAX_TAGS; i++) {
		if (type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1) {
			type = word(skb, at) & 0xffff;
		} else if (type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC) {
			if (word(skb, at) & 0x100)
				type = byte(skb, at + 4) >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP;
		} else {
			break;
		}
		at += 4;
	}
	p->ether_type = type;
	p->ip_at = at;
	if (type == ETH_P_IP)
		read_ipv4(skb, p, at);
	else if (type == ETH_P_IPV6)
		read_ipv6(skb, p, at);
	return 0;
}

INLINE u32 gtp_payload(struct __sk_buff *skb, u32 first, u32 at)
{
	const u32 optional = 0x07000000, extended = 0x04000000;
	at += first & optional ? 12 : 8;
	for (int i = 0; i < 3 && first & extended && byte(skb, at - 1); i++)
		at += 4 * byte(skb, at);
	return at;
}

// read_tunnel fills a zeroed inner from the packet that p carries, if any.
__noinline int read_tunnel(struct __sk_buff *skb, const struct packet *p, struct packet *inner)
{
	if (!p || !inner || !p->version || p->later_fragment)
		return 0;
	u32 at = p->payload_at, port = p->dport;
	if (p->proto == IPPROTO_IPIP || p->proto == IPPROTO_IPV6)
		return read_packet(skb, inner, p->proto == IPPROTO_IPIP ? ETH_P_IP : ETH_P_IPV6, at);
	if (p->proto == IPPROTO_GRE) {
		u32 first = word(skb, at), words = 1 + (first >> 31) + (first >> 29 & 1) + (first >> 28 & 1);
		return first & 0x40070000 ? 0 : read_packet(skb, inner, first & 0xffff, at + 4 * words);
	}
	if (p->proto != IPPROTO_UDP)
		return 0;
	if (port == 4789 || port == 8472 || port == 4790) { // VXLAN and its GPE
		u32 first = word(skb, at), next = first & 0x04000000 ? first & 0xff : first & 0x08000000 ? 3 : 0;
		u32 type = next == 1 ? ETH_P_IP : next == 2 ? ETH_P_IPV6 : next == 3 ? ETHER_BRIDGED : next == 5 ? ETH_P_MPLS_UC : 0;
		return read_packet(skb, inner, type, at + 8);
	}
	if (port == 6081) { // Geneve
		u32 first = word(skb, at);
		return first >> 30 ? 0 : read_packet(skb, inner, first & 0xffff, at + 8 + 4 * (first >> 24));
	}
	if (port == 2152) { // GTP-U
		u32 first = word(skb, at);
		if ((first & 0xf0ff0000) != 0x30ff0000)
			return 0;
		at = gtp_payload(skb, first, at);
		return read_packet(skb, inner, byte(skb, at) >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP, at);
	}
	return port == 6635 ? read_packet(skb, inner, ETH_P_MPLS_UC, at) : 0;
}
