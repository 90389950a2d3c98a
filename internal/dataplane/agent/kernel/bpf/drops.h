// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Traces the kernel's drops. The tracepoint fires for the whole machine, so
// the first thing done is to leave alone all but the agent's own devices.
#pragma once

#include "lease.h"
#include "report.h"
#include "source.h"
#include "watch.h"

// Reason numbers differ between kernels, so the process classifies them by name.
enum reason_kind {
	REASON_OTHER,
	REASON_IGNORED, // a socket's business, or a frame meant for another host
	REASON_DEVICE, // can befall a packet after the egress hook, but not in the qdisc
	REASON_QUEUE,
};
EXPORT(enum, reason_kind);
volatile u8 reason_kinds[256];

struct dropped {
	struct packet packet;
	const u8 *ip;
	struct header header;
	u32 gso_size;
	struct load load;
};

INLINE bool read_dropped(struct sk_buff *skb, struct dropped *d, u16 udp_port)
{
	struct packet *p = &d->packet;
	u64 headers[(HEADERS - ETH_HLEN) / 8] = {};
	d->ip = skb->head + skb->network_header;
	bpf_probe_read_kernel(headers, sizeof(headers), d->ip);
	if (!read_ip(p, skb->protocol, headers, (void *)headers + sizeof(headers), udp_port))
		return false;
	const u8 *transport = d->ip + p->header + p->tag;
	if (p->tag_type == SHIM_PATHWISE)
		bpf_probe_read_kernel(&d->header, sizeof(d->header), transport - sizeof(d->header));
	u16 start[8] = {};
	bpf_probe_read_kernel(start, sizeof(start), transport);
	struct skb_shared_info *info = (void *)skb->head + skb->end;
	d->gso_size = BPF_CORE_READ(info, gso_size);
	if (d->gso_size && p->length <= p->header)
		p->length = skb->len;
	if (wants_ports(p))
		set_ports(p, start);
	u32 tcp_header = (((u8 *)start)[TCP_OFFSET_AT] >> 4) * 4;
	d->load = segments(p, d->gso_size, p->flow.proto == IPPROTO_TCP ? tcp_header : sizeof(struct udphdr));
	return true;
}

// A source tags after its managed queue. Counting what that queue dropped
// leaves the gap in the count that the sink would have seen. It returns whether
// the packet would have been tagged.
INLINE bool count_at_source(const struct dropped *d, u64 now)
{
	struct source *r = bpf_map_lookup_elem(&sources, &d->packet.flow);
	u32 length = d->load.bytes / d->load.packets;
	bool leased = now < lease_end(lane_of(&d->packet), length) || now < open_lease_end(&d->packet.flow, length);
	if (r && leased) {
		ADD(r->packets, d->load.packets);
		ADD(r->bytes, d->load.bytes);
	} else if (r) {
		count_untagged(r, d->load);
	}
	return leased;
}

INLINE bool report_drop(const struct dropped *d, const struct hop *hop, const struct drop_key *key)
{
	struct packet_report *r = reserve_report(hop, d->load.packets);
	if (!r)
		return false;
	u32 size = quote_size(&d->packet, QUOTE);
	bpf_probe_read_kernel(r->quote.bytes, size, d->ip);
	r->end = size;
	r->length = d->packet.length;
	r->gso_size = d->gso_size;
	r->dropped = true;
	r->reason = key->reason;
	r->facts = key->facts;
	submit_report(r);
	return true;
}

INLINE void trace_drop(struct sk_buff *skb, u32 reason)
{
	struct hop hop = { .delay = NO_DELAY };
	const struct settings *s = hop.settings = current_settings(&hop.bank);
	// The field shares its place with others, so it may not hold a device at all.
	struct net_device *dev = BPF_CORE_READ(skb, dev);
	if (!s || BPF_CORE_READ(dev, nd_net.net, ns.inum) != s->netns)
		return;
	u32 ifindex = BPF_CORE_READ(dev, ifindex), note = skb->tc_index, came_by = skb->skb_iif;
	u8 kind = reason < sizeof(reason_kinds) ? reason_kinds[reason % sizeof(reason_kinds)] : REASON_OTHER;
	const struct port *port = find_port(ifindex);
	if (!port || note == NOTE_SWALLOWED)
		return;

	// The reason alone does not do: a qdisc that cuts up GSO packets gives wrong ones.
	bool managed = ifindex == port->queue, past_hook = managed || (note & NOTE_KIND) == NOTE_LEFT || kind == REASON_QUEUE;
	bool at_queue = past_hook && kind != REASON_DEVICE;
	if (kind == REASON_IGNORED && !at_queue)
		return;
	hop.now = clock_now();
	hop.in = find_port(came_by);
	hop.out = past_hook || came_by != ifindex ? port : NULL;
	if (at_queue)
		full_until[port->slot % MAX_PORTS] = hop.now + s->epoch;

	struct dropped d = { .load = { 1, 0 } };
	struct packet *p = &d.packet;
	bool watched = read_dropped(skb, &d, s->udp_port);
	if (p->tag)
		watched = p->tag_type != SHIM_TRIAL && (past_hook || from_core(&hop));
	else if (watched)
		watched = (s->mode == MODE_POSTCARDS || sink_of(&p->flow)) && is_watched(&p->flow, hop.bank, s->rules);
	if (!watched && !at_queue)
		return;

	struct drop_key key = { .port = port_id(hop.out), .reason = at_queue ? 0 : reason, .facts = at_queue ? DROP_AT_QUEUE : 0 };
	if (watched) {
		key.flow = p->flow;
		key.facts |= DROP_HAS_FLOW | (p->ttl <= 1 && !hop.out ? DROP_LAST_TTL : 0);
		// A report of one drop counts against its flow, so it is sent only
		// for a packet whose delivery would have been reported too.
		bool measured = s->mode == MODE_POSTCARDS || p->tag || (note & NOTE_KIND) == NOTE_PARKED || note == (NOTE_LEFT | WAS_TAGGED);
		if (managed && !p->tag && port->core && !from_core(&hop))
			measured |= count_at_source(&d, hop.now);
		if (s->mode != MODE_PATHWISE && measured && report_drop(&d, &hop, &key))
			return;
	}
	struct drop_counts *counts = count_drop(&key, d.load.packets, hop.now);
	if (counts && watched)
		note_header(counts, &d.header);
}
