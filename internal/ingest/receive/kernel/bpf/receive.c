// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// Takes the telemetry that is addressed to the collector off a device, and puts
// it in a ring. Whatever is in any doubt goes on to the kernel, and so to the
// collector's sockets if it is telemetry after all.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_endian.h>

#define MAX_DATA 9216
#define IP_FRAGMENT_BITS 0x3fff
// Only mirrors use these GRE types. The others may be a tunnel's.
#define GRE_ERSPAN 0x88be
#define GRE_ERSPAN3 0x22eb
#define GRE_MELLANOX 0x8949

// A target is where the collector listens. IPv4 addresses are IPv6-mapped.
struct target {
	__u8 addr[16];
	__u16 port; // in host order; 0 unless UDP
	__u16 proto;
};

struct record {
	__u64 time; // CLOCK_MONOTONIC
	__u8 from[16];
	__u64 is_ip; // data is an IP packet, not a UDP payload
	__u8 data[MAX_DATA];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct target);
	__type(value, __u8);
	__uint(max_entries, 4096);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
} ring SEC(".maps");

// A ring cannot reserve a length that varies, so records are put together here.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__uint(value_size, sizeof(struct record));
	__uint(max_entries, 1);
} scratch SEC(".maps");

// Packets that found the ring full.
volatile __u64 dropped;

static __always_inline void map_ipv4(__u8 *to, const void *addr)
{
	__builtin_memset(to, 0, 10);
	to[10] = to[11] = 0xff;
	__builtin_memcpy(to + 12, addr, 4);
}

SEC("xdp.frags")
int take(struct xdp_md *ctx)
{
	void *end = (void *)(long)ctx->data_end;
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct target to = {};
	__u8 from[16] __attribute__((aligned(8)));
	__u32 header, length;

	if ((void *)(eth + 1) > end)
		return XDP_PASS;
	if (eth->h_proto == bpf_htons(ETH_P_IP)) {
		struct iphdr *ip = (void *)(eth + 1);
		if ((void *)(ip + 1) > end || ip->version != 4 || ip->ihl != 5 || ip->frag_off & bpf_htons(IP_FRAGMENT_BITS))
			return XDP_PASS;
		map_ipv4(to.addr, &ip->daddr);
		map_ipv4(from, &ip->saddr);
		to.proto = ip->protocol;
		header = sizeof(*ip);
		length = bpf_ntohs(ip->tot_len);
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = (void *)(eth + 1);
		if ((void *)(ip + 1) > end || ip->version != 6)
			return XDP_PASS;
		__builtin_memcpy(to.addr, &ip->daddr, 16);
		__builtin_memcpy(from, &ip->saddr, 16);
		to.proto = ip->nexthdr;
		header = sizeof(*ip);
		length = header + bpf_ntohs(ip->payload_len);
	} else {
		return XDP_PASS;
	}

	// A GRE header's type is where a UDP header's destination port is.
	struct udphdr *udp = (void *)(eth + 1) + header;
	if ((void *)(udp + 1) > end || length < header + sizeof(*udp))
		return XDP_PASS;
	__u32 offset = sizeof(*eth);
	__u16 kind = bpf_ntohs(udp->dest);
	if (to.proto == IPPROTO_UDP) {
		if (bpf_ntohs(udp->len) != length - header)
			return XDP_PASS;
		to.port = kind;
		offset += header + sizeof(*udp);
		length -= header + sizeof(*udp);
	} else if (to.proto == IPPROTO_GRE && kind != GRE_ERSPAN && kind != GRE_ERSPAN3 && kind != GRE_MELLANOX) {
		return XDP_PASS;
	}
	if (!bpf_map_lookup_elem(&targets, &to))
		return XDP_PASS;

	__u32 zero = 0;
	struct record *r = bpf_map_lookup_elem(&scratch, &zero);
	__u64 size = length;
	barrier_var(size);
	if (!r || size > MAX_DATA)
		return XDP_PASS;
	barrier_var(size);
	if (size < 1 || bpf_xdp_load_bytes(ctx, offset, r->data, size))
		return XDP_PASS;
	r->time = bpf_ktime_get_ns();
	r->is_ip = to.proto != IPPROTO_UDP;
	__builtin_memcpy(r->from, from, 16);
	// The reader polls: a wake-up would cost more than the packet.
	if (bpf_ringbuf_output(&ring, r, __builtin_offsetof(struct record, data) + size, BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&dropped, 1);
	return XDP_DROP;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
