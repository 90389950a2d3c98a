// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Match and mirror, as package dataplane/match does it. This is the filter of a
// packet socket, so it cannot change or drop a packet, and goes with its process.
#include "parse.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define MAX_TUNNELS 4
#define MAX_MARKS 32
#define MAX_TRUNCATE 1400
#define BURST 100000000 // ns for which the rate may be saved up

enum reason { NONE, SAMPLED, CONNECTION, PROTOCOL, DEBUG, MARKED };

struct settings {
	u64 cost; // ns of the rate that one copy takes
	u32 sample, debug_bit, connections, protocols, truncate;
	u32 pad;
};

struct mark {
	u64 until;
	struct rule rule;
};

struct port {
	u32 id;
	u32 copies_egress;
};

// A copy is followed by the start of its frame.
struct copy {
	u64 now;
	u32 sequence, length, port;
	u16 reason, egress;
};

struct room {
	struct copy copy;
	u8 frame[MAX_TRUNCATE];
};

struct settings settings;
u64 marks_until; // the latest of them
u64 paid; // the time up to which the rate has been spent
u64 usual_sequence, marked_sequence;
u64 limited, overflowed, merged;
EXPORT(struct, copy);

MAP(ports, HASH, u32, struct port, 256); // by ifindex
MAP(marks, ARRAY, u32, struct mark, MAX_MARKS);
MAP(rooms, PERCPU_ARRAY, u32, struct room, 1);
RING(copies, 1 << 22);

__noinline int meets_mark(const struct packet *p, u32 index, u64 now)
{
	const struct mark *m = bpf_map_lookup_elem(&marks, &index);
	if (!p || !m || now >= m->until || (m->rule.needs_proto && !p->has_proto))
		return false;
	struct flow f = { .sport = p->sport, .dport = p->dport, .proto = p->proto, .has_ports = p->has_ports };
	__builtin_memcpy(f.src, p->src, sizeof(f.src));
	__builtin_memcpy(f.dst, p->dst, sizeof(f.dst));
	return rule_matches(&m->rule, &f);
}

INLINE u32 mix(u32 h, u32 w)
{
	h = (h ^ w) * 0x9e3779b1;
	return h << 15 | h >> 17;
}

__noinline u32 hash(struct __sk_buff *skb, const struct packet *p)
{
	if (!p)
		return 0;
	u32 end = p->ip_at + p->length, at = p->transport_at;
	if (end < p->payload_at || end > skb->len)
		end = skb->len;
	if (p->proto == IPPROTO_TCP && end > at + 12)
		end = at + 12;
	u32 h = mix(mix(mix(0, bpf_ntohl(p->src[3])), bpf_ntohl(p->dst[3])), p->id);
	for (int i = 0; i < 5; i++, at += 4)
		h = mix(h, at + 4 <= end ? word(skb, at) : 0);
	h = (h ^ h >> 16) * 0x85ebca6b;
	return h ^ h >> 13;
}

INLINE bool is_copy(struct __sk_buff *skb, const struct packet *p)
{
	if (p->proto != IPPROTO_GRE || p->later_fragment)
		return false;
	u32 type = word(skb, p->transport_at) & 0xffff;
	return type == 0x88be || type == 0x22eb || type == 0x8949;
}

INLINE bool is_signal(struct __sk_buff *skb, const struct packet *p)
{
	const u32 bgp = 179, roce = 4791, acknowledge = 0x11, not_ready = 1, negative = 3;
	if (!p->version)
		return p->ether_type == ETH_P_PAUSE;
	if (p->proto == IPPROTO_TCP)
		return p->sport == bgp || p->dport == bgp;
	if (p->proto != IPPROTO_UDP || p->dport != roce || byte(skb, p->payload_at) != acknowledge)
		return false;
	u32 kind = byte(skb, p->payload_at + 12) >> 5;
	return kind == not_ready || kind == negative;
}

__noinline int innermost_reason(struct __sk_buff *skb, const struct packet *p, u32 dscp, u64 now)
{
	const u32 fin_syn_rst = 0x07;
	if (!p)
		return NONE;
	if (p->version && now < marks_until)
		for (u32 i = 0; i < MAX_MARKS; i++)
			if (meets_mark(p, i, now))
				return MARKED;
	if (dscp & settings.debug_bit)
		return DEBUG;
	if (settings.protocols && is_signal(skb, p))
		return PROTOCOL;
	if (!p->version)
		return NONE;
	if (settings.connections && p->proto == IPPROTO_TCP && !p->later_fragment && byte(skb, p->transport_at + 13) & fin_syn_rst)
		return CONNECTION;
	u32 sample = settings.sample;
	return sample <= 1 || hash(skb, p) % sample == 0 ? SAMPLED : NONE;
}

__noinline int reason_of(struct __sk_buff *skb, u64 now)
{
	struct packet p = {};
	read_packet(skb, &p, ETHER_BRIDGED, 0);
	u32 dscp = p.dscp;
	for (int depth = 0;; depth++) {
		if (is_copy(skb, &p))
			return NONE;
		if (depth == MAX_TUNNELS)
			break;
		struct packet inner = {};
		read_tunnel(skb, &p, &inner);
		if (!inner.version)
			break;
		p = inner;
		dscp |= p.dscp;
	}
	return innermost_reason(skb, &p, dscp, now);
}

INLINE bool spend(u64 now)
{
	u64 cost = settings.cost, saved = cost > BURST ? cost : BURST;
	for (int tries = 0; tries < 8; tries++) {
		u64 old = *(volatile u64 *)&paid, next = (old + saved > now ? old : now - saved) + cost;
		if (next > now)
			return false;
		if (__sync_val_compare_and_swap(&paid, old, next) == old)
			return true;
	}
	return false;
}

// The socket itself is given no packet: copies go by the ring.
SEC("socket")
int hopsight_tap(struct __sk_buff *skb)
{
	u32 ifindex = skb->ifindex, zero = 0;
	bool egress = skb->pkt_type == PACKET_OUTGOING;
	const struct port *port = bpf_map_lookup_elem(&ports, &ifindex);
	struct room *room = bpf_map_lookup_elem(&rooms, &zero);
	if (!port || !room || (egress && !port->copies_egress))
		return 0;
	u64 now = bpf_ktime_get_ns();
	u32 reason = reason_of(skb, now);
	if (reason == NONE)
		return 0;
	// No other node sees the same packet, so its copy would read as a loss.
	if (skb->gso_size) {
		__sync_fetch_and_add(&merged, 1);
		return 0;
	}
	// A copy that is held back still takes a number, so that the collector
	// sees lost telemetry and not a lost packet.
	u32 sequence = reason == MARKED ? __sync_fetch_and_add(&marked_sequence, 1) : __sync_fetch_and_add(&usual_sequence, 1);
	if (!spend(now)) {
		__sync_fetch_and_add(&limited, 1);
		return 0;
	}
	u32 length = skb->len;
	u64 size = settings.truncate;
	if (size > length)
		size = length;
	barrier_var(size); // or clang checks one register and passes another
	if (size < 1 || size > MAX_TRUNCATE)
		return 0;
	room->copy = (struct copy){ now, sequence, length, port->id, reason, egress };
	if (bpf_skb_load_bytes(skb, 0, room->frame, size) || bpf_ringbuf_output(&copies, room, sizeof(room->copy) + size, 0))
		__sync_fetch_and_add(&overflowed, 1);
	return 0;
}
