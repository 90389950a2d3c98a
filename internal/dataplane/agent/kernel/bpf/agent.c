// SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
// The agent's programs. Each port has one at ingress and one at egress, and a
// managed queue has one at its exit.
#include "drops.h"
#include "enter.h"
#include "leave.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// depart does a hop's work on a packet whose wait is known or forecast. Parked
// is its tag if that has been taken off, and to_strip says that it must be.
INLINE int depart(struct __sk_buff *skb, struct packet *p, const struct hop *hop, struct parked *parked, bool to_strip)
{
	const struct settings *s = hop->settings;
	struct load load = load_of(skb, p);
	u32 tag = p->tag;
	if (!tag && !parked) {
		if (s->mode == MODE_POSTCARDS || (s->mode == MODE_INT_MD && !hop->out->core && !from_core(hop))) {
			read_ports(skb, p);
			if (is_watched(&p->flow, hop->bank, s->rules) && (s->mode == MODE_POSTCARDS || sink_of(&p->flow) & SINK_ANSWERS))
				send_postcard(skb, p, hop, load.packets);
		} else if (!from_core(hop)) {
			tag = enter(skb, p, hop, load);
		}
	} else if (tag && !from_core(hop)) {
		// Further on it would be believed and stripped, and what it hides let past every ACL.
		if (hop->out->core) {
			count(COUNT_FORGED, 1);
			return SWALLOW;
		}
	} else if (tag && (to_strip || !hop->out->core)) {
		if (p->tag_type == SHIM_TRIAL)
			return SWALLOW;
		if (!to_strip)
			count(COUNT_STRAY, 1);
		u32 slot = 0;
		parked = take_tag(skb, p, &slot);
		tag = 0;
	} else if (p->tag_type == SHIM_PATHWISE) {
		pathwise_transit(skb, p, hop);
	} else if (p->tag_type == SHIM_INT_MD) {
		md_transit(skb, p, hop);
	} else if (tag) {
		forward_trial(skb, p, hop);
	}
	count_departure(hop, load.packets, load.bytes + tag + load.packets * ETH_HLEN);
	return parked ? leave(skb, parked, hop) : PASS;
}

// Neighbour discovery skips a managed queue, as ARP does, so that a full queue does not cut the link.
INLINE bool is_neighbour_discovery(const struct packet *p)
{
	return p->flow.proto == IPPROTO_ICMP6 && p->ttl == 255;
}

INLINE int enqueue(struct __sk_buff *skb, const struct packet *p, const struct hop *hop, struct parked *parked)
{
	u32 note = NOTE_QUEUED | (hop->in ? 1 + hop->in->slot : 0);
	if (parked && put_back(skb, p, parked)) {
		count(COUNT_STRIPPED, -1); // it will be again
		note |= QUEUED_TO_STRIP;
	}
	skb->tc_index = note;
	skb->mark = hop->now;
	return bpf_redirect(hop->out->queue, 0);
}

INLINE int on_ingress(struct __sk_buff *skb)
{
	struct hop hop = {};
	struct packet p = {};
	set_note(skb, 0); // over a veth, the last node's note comes along
	hop.settings = current_settings(&hop.bank);
	if (!hop.settings || !read_packet(skb, &p, hop.settings->udp_port) || !p.tag)
		return PASS;
	hop.in = find_port(skb->ifindex);
	if (!from_core(&hop))
		return PASS;
	if (p.tag_type == SHIM_PATHWISE)
		pathwise_arrive(skb, &p, hop.in);
	u32 sink = hop.settings->has_sinks ? sink_of(&p.flow) : 0;
	return sink & SINK_STRIPS ? arrive_at_sink(skb, &p, &hop, sink) : PASS;
}

INLINE int on_egress(struct __sk_buff *skb)
{
	u32 note = skb->tc_index;
	bool done = (note & ~WAS_TAGGED) == NOTE_DONE;
	bool trial = note == NOTE_TRIAL && is_cloning();
	set_note(skb, NOTE_LEFT | (done ? note & WAS_TAGGED : 0));
	if (done)
		return PASS;
	struct hop hop = {};
	struct packet p = {};
	hop.settings = current_settings(&hop.bank);
	hop.out = find_port(skb->ifindex);
	if (!hop.settings || !hop.out)
		return trial ? SWALLOW : PASS;
	bool is_ip = read_packet(skb, &p, hop.settings->udp_port);
	if (trial)
		return is_ip ? send_trial(skb, &p, hop.settings) : SWALLOW;
	if (!is_ip)
		return PASS;

	hop.in = find_port(skb->ingress_ifindex);
	hop.now = clock_now();
	struct parked *parked = unpark(note, &p, &hop);
	if (hop.out->queue && (parked || p.tag || !is_neighbour_discovery(&p)))
		return enqueue(skb, &p, &hop, parked);
	estimate_wait(skb, &hop);
	int verdict = depart(skb, &p, &hop, parked, false);
	skb->tc_index = NOTE_LEFT;
	return verdict;
}

INLINE int on_dequeue(struct __sk_buff *skb)
{
	struct hop hop = {};
	struct packet p = {};
	u32 note = skb->tc_index;
	hop.settings = current_settings(&hop.bank);
	hop.out = find_port(skb->ifindex);
	if (!hop.settings || !hop.out || (note & NOTE_KIND) != NOTE_QUEUED)
		return SWALLOW;
	hop.in = port_at((note & QUEUED_SLOT) - 1);
	hop.now = clock_now();
	measure_wait(skb, &hop);
	skb->mark = 0;
	if (read_packet(skb, &p, hop.settings->udp_port) && depart(skb, &p, &hop, NULL, note & QUEUED_TO_STRIP) == SWALLOW)
		return SWALLOW;
	skb->tc_index = NOTE_DONE;
	return bpf_redirect(hop.out->ifindex, 0);
}

INLINE int decide(struct __sk_buff *skb, int verdict)
{
	if (verdict == SWALLOW)
		skb->tc_index = NOTE_SWALLOWED;
	return verdict;
}

SEC("tc")
int hopsight_in(struct __sk_buff *skb)
{
	return decide(skb, on_ingress(skb));
}

SEC("tc")
int hopsight_out(struct __sk_buff *skb)
{
	return decide(skb, on_egress(skb));
}

SEC("tc")
int hopsight_queue(struct __sk_buff *skb)
{
	return decide(skb, on_dequeue(skb));
}

SEC("tp_btf/kfree_skb")
int hopsight_drop(u64 *args)
{
	trace_drop((struct sk_buff *)args[0], args[2]);
	return 0;
}
