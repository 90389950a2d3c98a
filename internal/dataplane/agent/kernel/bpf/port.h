// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Each port's load, delay and tagged packets, from which heartbeats are made.
#pragma once

#include "hop.h"

// The process reads peaks by starting a new round and reading the old one's.
struct peak {
	u32 round;
	u32 delay, queue;
};

struct port_counts {
	u64 packets, bytes;
	u64 delay_sum, timed, contended;
	u32 sent[2], received[2]; // by colour
	struct peak peaks[2];
};

MAP(port_counts, PERCPU_ARRAY, u32, struct port_counts, MAX_PORTS);

volatile u32 peak_round;
volatile u8 last_colour[MAX_PORTS];
// full_until is an epoch after the port's queue last overflowed.
volatile u64 full_until[MAX_PORTS];

INLINE struct port_counts *counts_of(const struct port *port)
{
	u32 slot = port->slot;
	return bpf_map_lookup_elem(&port_counts, &slot);
}

// A shallow buffer overflows before any wait in it is long.
INLINE bool is_contended(const struct hop *hop)
{
	return hop->out && (known_delay(hop) >= hop->settings->long_queue || hop->now < full_until[hop->out->slot % MAX_PORTS]);
}

// count_departure counts frames that leave by hop->out.
INLINE void count_departure(const struct hop *hop, u32 frames, u32 bytes)
{
	struct port_counts *c = counts_of(hop->out);
	if (!c)
		return;
	c->packets += frames;
	c->bytes += bytes;
	if (is_contended(hop))
		c->contended += frames;
	if (hop->delay == NO_DELAY)
		return;
	c->timed += frames;
	c->delay_sum += (u64)hop->delay * frames;
	u32 round = peak_round;
	struct peak *peak = &c->peaks[round & 1];
	if (peak->round != round)
		*peak = (struct peak){ .round = round };
	peak->delay = MAX(peak->delay, hop->delay);
	peak->queue = MAX(peak->queue, hop->queue);
}
