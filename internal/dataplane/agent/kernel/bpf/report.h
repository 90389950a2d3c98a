// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Reports about single packets: postcards, INT-MD stacks and drops. The
// process wraps each in a Telemetry Report 2.0.
#pragma once

#include "port.h"
#include "packet.h"

// A quote has room for an IPv6 header, a tag with 14 hops, and a TCP header.
#define QUOTE 320
#define TRANSPORT_QUOTE 20

struct quote {
	u8 bytes[QUOTE];
} __attribute__((aligned(8)));

struct packet_report {
	u32 in, out;
	u32 delay, queue;
	u32 reason, facts; // of a drop
	u32 length; // of the IP packet
	u16 gso_size;
	u16 start, end; // of the packet in the quote
	u8 dropped, contended;
	u8 pad[4];
	struct quote quote;
};
EXPORT(struct, packet_report);

RING(packet_reports, 1 << 12); // the loader sets the size
struct budget report_budget;

// reserve_report returns a report for the caller to finish, or NULL if reports
// are over their rate or the process is behind.
INLINE struct packet_report *reserve_report(const struct hop *hop, u32 packets)
{
	if (!has_room(&report_budget, hop->now >> BUDGET_PERIOD_SHIFT, hop->settings->report_budget))
		return NULL;
	ADD(report_budget.spent, packets);
	struct packet_report *r = bpf_ringbuf_reserve(&packet_reports, sizeof(*r), 0);
	if (!r)
		return NULL;
	__builtin_memset(r, 0, offsetof(struct packet_report, quote));
	r->in = port_id(hop->in);
	r->out = port_id(hop->out);
	r->delay = hop->delay;
	r->queue = hop->queue;
	r->contended = is_contended(hop);
	return r;
}

INLINE void submit_report(struct packet_report *r)
{
	bpf_ringbuf_submit(r, BPF_RB_NO_WAKEUP);
}

// quote_size is how much of a packet is quoted: from 1 to limit bytes.
INLINE u32 quote_size(const struct packet *p, u32 limit)
{
	u64 size = MIN(p->header + TRANSPORT_QUOTE, p->length) + p->tag - 1;
	barrier_var(size);
	if (size > limit - 1)
		size = limit - 1;
	barrier_var(size);
	return size + 1;
}

INLINE void send_postcard(struct __sk_buff *skb, const struct packet *p, const struct hop *hop, u32 packets)
{
	struct packet_report *r = reserve_report(hop, packets);
	if (!r) {
		count(COUNT_REPORTS_SKIPPED, packets);
		return;
	}
	u32 size = quote_size(p, QUOTE);
	r->end = size;
	r->length = p->length;
	r->gso_size = skb->gso_size;
	bpf_skb_load_bytes(skb, ETH_HLEN, r->quote.bytes, size);
	submit_report(r);
}
