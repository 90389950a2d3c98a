// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// The few fields of kernel structures that the programs read. The loader finds
// their offsets in the running kernel's BTF.
#pragma once

#include "base.h"
#include <bpf/bpf_core_read.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct net {
	struct ns_common ns;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct gnet_stats_queue {
	u32 backlog;
};

struct qdisc_skb_head {
	u32 qlen;
};

struct Qdisc {
	struct qdisc_skb_head q;
	struct gnet_stats_queue qstats;
};

struct net_device {
	int ifindex;
	possible_net_t nd_net;
	struct Qdisc *qdisc;
};

struct skb_shared_info {
	unsigned short gso_size;
};

struct sk_buff {
	struct net_device *dev;
	unsigned int len;
	int skb_iif;
	u16 tc_index;
	u16 protocol;
	u16 network_header;
	unsigned int end;
	unsigned char *head;
};

#pragma clang attribute pop
