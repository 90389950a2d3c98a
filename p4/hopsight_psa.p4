// An IPv4 and IPv6 router with hopsight's telemetry, for the Portable Switch Architecture.
#include <core.p4>
#include <bmv2/psa.p4>

#include "hopsight/telemetry.p4"
#include "forward.p4"

struct headers_t {
    ethernet_t ethernet;
    hopsight_headers_t hs;
}

struct metadata_t {
    hopsight_metadata_t hs;
}

struct none_t {}

parser ParseIngress(packet_in pkt, out headers_t hdr, inout metadata_t meta,
                    in psa_ingress_parser_input_metadata_t istd, in none_t resubmitted, in none_t recirculated) {
    HopsightIngressParser() hopsight;
    state start {
        pkt.extract(hdr.ethernet);
        hopsight.apply(pkt, hdr.ethernet.ether_type, hdr.hs, meta.hs, istd);
        transition accept;
    }
}

control RunIngress(inout headers_t hdr, inout metadata_t meta,
                   in psa_ingress_input_metadata_t istd, inout psa_ingress_output_metadata_t ostd) {
    Forward() forward;
    HopsightIngress() hopsight;
    apply {
        if (hdr.ethernet.isValid()) {
            forward.apply(hdr.ethernet, hdr.hs, meta.hs, istd, ostd);
            hopsight.apply(hdr.hs, meta.hs, istd, ostd);
        }
    }
}

control DeparseIngress(packet_out pkt, out none_t cloned, out none_t resubmitted, out none_t normal,
                       inout headers_t hdr, in metadata_t meta, in psa_ingress_output_metadata_t istd) {
    apply {
        pkt.emit(hdr.ethernet);
        pkt.emit(hdr.hs);
    }
}

parser ParseEgress(packet_in pkt, out headers_t hdr, inout metadata_t meta,
                   in psa_egress_parser_input_metadata_t istd, in none_t normal, in none_t i2e, in none_t e2e) {
    HopsightEgressParser() hopsight;
    state start {
        pkt.extract(hdr.ethernet);
        hopsight.apply(pkt, hdr.ethernet.ether_type, hdr.hs, meta.hs, istd);
        transition accept;
    }
}

control RunEgress(inout headers_t hdr, inout metadata_t meta,
                  in psa_egress_input_metadata_t istd, inout psa_egress_output_metadata_t ostd) {
    HopsightEgress() hopsight;
    apply {
        hopsight.apply(hdr.ethernet.ether_type, hdr.hs, meta.hs, istd, ostd);
    }
}

control DeparseEgress(packet_out pkt, out none_t cloned, out none_t recirculated, inout headers_t hdr, in metadata_t meta,
                      in psa_egress_output_metadata_t istd, in psa_egress_deparser_input_metadata_t edstd) {
    apply {
        pkt.emit(hdr.ethernet);
        pkt.emit(hdr.hs);
    }
}

IngressPipeline(ParseIngress(), RunIngress(), DeparseIngress()) ingress;
EgressPipeline(ParseEgress(), RunEgress(), DeparseEgress()) egress;
PSA_Switch(ingress, PacketReplicationEngine(), egress, BufferingQueueingEngine()) main;
