// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// What this node knows of a packet's passage, and how it finds the wait.
#pragma once

#include "base.h"
#include "kernel.h"

struct hop {
	const struct settings *settings;
	const struct port *in; // NULL if it came from this host, or by a device that is not the agent's
	const struct port *out; // NULL if it goes there
	u64 now; // when it leaves, as far as is known
	u32 bank;
	u32 delay; // ns, or NO_DELAY
	u32 queue; // packets
	bool nearly_full;
	bool waited; // the delay is in the past, and not a forecast
};

INLINE u32 port_id(const struct port *port)
{
	return port ? port->id : NO_PORT;
}

INLINE bool from_core(const struct hop *hop)
{
	return hop->in && hop->in->core;
}

INLINE u32 known_delay(const struct hop *hop)
{
	return hop->delay == NO_DELAY ? 0 : hop->delay;
}

// entered is when the packet came to its queue.
INLINE u64 entered(const struct hop *hop)
{
	return hop->now - (hop->waited ? hop->delay : 0);
}

// departs is when the packet leaves its queue.
INLINE u64 departs(const struct hop *hop)
{
	return entered(hop) + known_delay(hop);
}

struct backlog {
	u32 bytes, packets;
};

// Qdiscs that keep their backlog for each CPU or each queue are polled from user space.
volatile struct backlog polled_backlog[MAX_PORTS];

// The loader sets this if the kernel has the function, as those from 6.2 do.
volatile const bool has_kernel_context;

extern void *bpf_cast_to_kern_ctx(void *) __ksym __weak;

INLINE struct backlog qdisc_backlog(struct __sk_buff *skb)
{
	if (has_kernel_context) {
		const struct Qdisc *q = ((struct sk_buff *)bpf_cast_to_kern_ctx(skb))->dev->qdisc;
		return (struct backlog){ q->qstats.backlog, q->q.qlen };
	}
	struct sk_buff *real = (void *)skb;
	const struct Qdisc *q = BPF_CORE_READ(real, dev, qdisc);
	return (struct backlog){ BPF_CORE_READ(q, qstats.backlog), BPF_CORE_READ(q, q.qlen) };
}

// estimate_wait forecasts the wait from the bytes ahead of the packet.
INLINE void estimate_wait(struct __sk_buff *skb, struct hop *hop)
{
	const struct port *out = hop->out;
	struct backlog ahead = {};
	if (out->backlog_source == BACKLOG_QDISC) {
		ahead = qdisc_backlog(skb);
	} else if (out->backlog_source == BACKLOG_POLLED) {
		ahead.bytes = polled_backlog[out->slot % MAX_PORTS].bytes;
		ahead.packets = polled_backlog[out->slot % MAX_PORTS].packets;
	}
	u64 ns = ahead.bytes ? MIN(ahead.bytes, 1u << 30) * 8000000000ull / out->speed : 0;
	hop->delay = out->backlog_source == BACKLOG_UNKNOWN ? NO_DELAY : MIN(ns, NO_DELAY - 1);
	hop->queue = ahead.packets;
	hop->nearly_full = ahead.bytes >= out->nearly_full;
}

// measure_wait takes the wait in a managed queue from the time in the packet's
// mark. The queue's length is that of a queue of packets like this one.
INLINE void measure_wait(struct __sk_buff *skb, struct hop *hop)
{
	u32 waited = (u32)hop->now - skb->mark;
	hop->delay = MIN(waited, NO_DELAY - 1);
	hop->queue = (hop->delay / 1000) * (hop->out->speed / 1000) / 8000 / skb->len;
	hop->waited = true;
}
