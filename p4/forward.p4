// IPv4 and IPv6 forwarding: routes with ECMP, then a policy that may deny or
// redirect. Telemetry needs none of it. There is no ARP, neighbour discovery
// or ICMP.

header ethernet_t {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}

control Forward(inout ethernet_t ethernet, inout hopsight_headers_t hs, inout hopsight_metadata_t m,
                in psa_ingress_input_metadata_t istd, inout psa_ingress_output_metadata_t ostd) {
    Hash<bit<32>>(PSA_HashAlgorithm_t.CRC32) flow_hash;
    bit<32> hash = 0;
    bit<16> in_port = hs_port(istd.ingress_port);
    bit<16> out_port = HS_NO_PORT;
    bit<32> next_hop = 0;
    // A connection's lot is the same for all its packets, so a range of lots is a share of connections.
    bit<16> lot = 0;
    bool denied = false;

    // The salt differs by switch, or every tier would make the same choice.
    @name(".route") action route(bit<32> first, bit<16> count, bit<32> salt) {
        bit<32> mixed = hs_stir(hash ^ salt);
        next_hop = first + (((mixed >> 16) * (bit<32>) count) >> 16);
        lot = mixed[15:0];
    }
    @name(".routes") table routes {
        key = {
            m.v6 : exact @name("v6");
            m.dst : lpm @name("dst");
        }
        actions = { route; NoAction; }
        size = 16384;
    }

    @name(".send") action send(bit<16> port) { out_port = port; }
    @name(".next_hops") table next_hops {
        key = { next_hop : exact @name("next_hop"); }
        actions = { send; NoAction; }
        size = 16384;
    }

    @name(".deny") action deny() { denied = true; }
    @name(".redirect") action redirect(bit<16> port) { out_port = port; }
    @name(".policy") table policy {
        key = {
            in_port : ternary @name("in_port");
            out_port : ternary @name("out_port");
            lot : range @name("lot");
            HOPSIGHT_FLOW_KEY(m)
        }
        actions = { deny; redirect; NoAction; }
        size = 4096;
    }

    // A port with no entry leaves the Ethernet addresses as they came.
    @name(".address") action address(bit<48> src, bit<48> dst) {
        ethernet.src = src;
        ethernet.dst = dst;
    }
    @name(".links") table links {
        key = { out_port : exact @name("port"); }
        actions = { address; NoAction; }
        size = HS_PORTS;
    }

    apply {
        if (m.length == 0) {
            return;
        }
        hash = flow_hash.get_hash({m.src, m.dst, m.src_port, m.dst_port, m.proto});
        if (routes.apply().hit) {
            next_hops.apply();
            policy.apply();
        }
        if (out_port == HS_NO_PORT) {
            m.drop_reason = HOPSIGHT_DROP_NO_ROUTE;
        } else if (denied) {
            m.drop_reason = HOPSIGHT_DROP_ACL;
            m.drop_port = out_port;
        } else if (m.ttl <= 1) {
            m.drop_reason = HOPSIGHT_DROP_TTL;
        } else {
            if (hs.ipv4.isValid()) {
                hs.ipv4.ttl = m.ttl - 1;
                hs.ipv4.checksum = hs_mend(hs.ipv4.checksum, 0xfeff);
            } else {
                hs.ipv6.hop_limit = m.ttl - 1;
            }
            links.apply();
            send_to_port(ostd, (PortId_t) (PortIdUint_t) out_port);
        }
    }
}
