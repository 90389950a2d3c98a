// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// What every part needs: the settings, the ports, the clock and the counters.
#pragma once

#include "common.h"
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>

// PASS lets the hook's other programs run.
#define PASS TC_ACT_UNSPEC
#define SWALLOW TC_ACT_SHOT

#define MAX_PORTS 64
#define MAX_LIMITS 8
#define NO_PORT 0xffffffff
#define NO_DELAY 0xffffffff

enum mode { MODE_PATHWISE, MODE_INT_MD, MODE_POSTCARDS };

EXPORT(enum, mode);

struct settings {
	u64 ack_timeout; // ns
	u32 address[4]; // where sinks answer
	u32 node;
	u32 netns;
	u32 rules; // how many there are
	u32 report_budget, trial_budget; // for each budget period
	// These are register.Settings.
	u32 epoch;
	u32 long_queue;
	u32 unseen;
	u32 limits[MAX_LIMITS];
	u16 udp_port; // 0 where no tagged packets are expected
	u8 revision;
	u8 mode;
	u8 min_ttl;
	u8 max_hops;
	u8 has_sinks;
	u8 pad;
};

// A reload fills the other bank of settings and rules, and then switches, so
// no packet sees half of each.
MAP(settings, ARRAY, u32, struct settings, 2);
volatile u32 bank;

INLINE const struct settings *current_settings(u32 *which)
{
	*which = bank & 1;
	u32 key = *which;
	return bpf_map_lookup_elem(&settings, &key);
}

enum backlog_source { BACKLOG_UNKNOWN, BACKLOG_NONE, BACKLOG_QDISC, BACKLOG_POLLED };

EXPORT(enum, backlog_source);

struct port {
	u64 speed; // bit/s
	u32 ifindex;
	u32 queue; // the ifindex of its managed queue's entry, or 0
	u32 mtu;
	u32 nearly_full; // bytes of backlog from which its qdisc may refuse a packet
	u16 id;
	u8 slot; // below MAX_PORTS
	u8 core;
	u8 backlog_source;
	u8 filtered; // others have tc filters at its ingress, which erase notes
	u8 pad[2];
};

MAP(ports, ARRAY, u32, struct port, MAX_PORTS);

// A port is found by its own ifindex, and by those of its managed queue. Most
// are found in a bucket, as ifindex << 8 | slot, which spares hashing. A
// bucket is 0 if no ifindex falls in it.
#define PORT_BUCKETS 256
volatile u64 port_buckets[PORT_BUCKETS];
MAP(port_slots, HASH, u32, u32, 8 * MAX_PORTS);

INLINE const struct port *port_at(u32 slot)
{
	return bpf_map_lookup_elem(&ports, &slot);
}

INLINE const struct port *find_port(u32 ifindex)
{
	u64 bucket = port_buckets[ifindex % PORT_BUCKETS];
	if (!bucket)
		return NULL;
	if (bucket >> 8 == ifindex)
		return port_at(bucket & 0xff);
	const u32 *slot = bpf_map_lookup_elem(&port_slots, &ifindex);
	return slot ? port_at(*slot) : NULL;
}

// A test may stop the clock, to replay packets at moments that it chooses.
volatile const bool clock_is_stopped;
volatile u64 stopped_clock;

INLINE u64 clock_now(void)
{
	return clock_is_stopped ? stopped_clock : bpf_ktime_get_ns();
}

// Counts are in packets on the wire, so a GSO packet counts as its segments.
enum counter {
	COUNT_TAGGED,
	COUNT_STRIPPED,
	COUNT_STRAY,
	COUNT_FORGED,
	COUNT_UNACKNOWLEDGED,
	COUNT_TOO_BIG,
	COUNT_GSO,
	COUNT_FRAGMENT,
	COUNT_OPTIONS,
	COUNT_LOW_TTL,
	COUNT_TABLE_FULL,
	COUNT_NO_MEMORY,
	COUNT_TRIALS_SENT,
	COUNT_TRIALS_RECEIVED,
	COUNT_REPORTS_SKIPPED,
	COUNT_UNCOUNTED,
	COUNT_WAKEUPS_LOST,
	COUNT_KINDS,
};

EXPORT(enum, counter);
MAP(counters, PERCPU_ARRAY, u32, u64, COUNT_KINDS);

INLINE void count(u32 counter, u64 n)
{
	u64 *total = bpf_map_lookup_elem(&counters, &counter);
	if (total)
		*total += n;
}

// skb->tc_index carries a note from one hook to the next. Unlike skb->mark,
// routing and firewalls do not read it.
#define NOTE_KIND 0xe000
#define NOTE_VALUE 0x1fff
#define NOTE_PARKED 0x2000 // stripped on arrival; the value says where its tag waits
#define NOTE_QUEUED 0x4000 // in a managed queue; the value is 1 + the slot that it came in by
#define NOTE_DONE 0x6000 // dealt with, and on its way through the egress hook again
#define NOTE_TRIAL 0x8000 // a copy that is to become a trial
#define NOTE_LEFT 0xa000 // past the egress hook
#define NOTE_SWALLOWED 0xc000 // freed on purpose, and no loss
#define WAS_TAGGED 1 // with NOTE_DONE and NOTE_LEFT
#define QUEUED_SLOT 0x7f
#define QUEUED_TO_STRIP 0x100

// A later tcx program that accepts a packet has the kernel copy tc_classid to tc_index.
INLINE void set_note(struct __sk_buff *skb, u32 note)
{
	skb->tc_index = note;
	skb->tc_classid = note;
}

#define BUDGET_PERIOD_SHIFT 27 // 134 ms

struct budget {
	u64 period;
	u64 spent;
};

// has_room reports whether less than limit has been spent in this period.
INLINE bool has_room(struct budget *b, u64 period, u64 limit)
{
	// Another CPU may have read the clock a moment later, and begun the next period.
	if (b->period != period && b->period != period + 1) {
		b->period = period;
		b->spent = 0;
	}
	return b->spent < limit;
}
