// The sums that docs/pathwise.md specifies, and edits to the IP header.

bit<64> hs_nanoseconds(in Timestamp_t time) {
    return (bit<64>) (TimestampUint_t) time * HOPSIGHT_NS_PER_TICK;
}

bit<16> hs_port(in PortId_t port) {
    return (PortIdUint_t) port < HS_OTHER_PORT ? (bit<16>) (PortIdUint_t) port : HS_OTHER_PORT;
}

// A difference of two counts that wrap is positive if it is under half their range.
#define HS_POSITIVE(difference) ((difference) != 0 && (difference) < 0x80000000)

// The amount may refer to what the register was. p4c reads a register only straight into a variable.
#define HS_ADD(width, register, index, amount) \
    { bit<width> was = register.read(index); register.write(index, was + (bit<width>) (amount)); }

bit<32> hs_stir(in bit<32> value) {
    bit<32> x = (value + 0x9e3779b9) * 0x85ebca6b;
    x = (x ^ (x >> 15)) * 0xc2b2ae35;
    return x ^ (x >> 16);
}

#define HS_HALVE(by) if ((x >> (by - 1)) >= 2 * steps) { x = x >> by; shift = shift + by; }

// A scale with this many steps to each power of two.
bit<32> hs_log(in bit<32> value, in bit<32> steps) {
    bit<32> x = value;
    bit<32> shift = 0;
    HS_HALVE(16) HS_HALVE(8) HS_HALVE(4) HS_HALVE(2) HS_HALVE(1)
    return shift * steps + x;
}

// Mends a checksum by the sum of the new words and the old ones' complements
// (RFC 1624), so that a wrong one stays wrong.
bit<16> hs_mend(in bit<16> checksum, in bit<32> change) {
    bit<32> sum = (bit<32>) (~checksum) + change;
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(bit<16>) (sum + (sum >> 16));
}

control HsRewriteIP(inout hopsight_ipv4_t ipv4, inout hopsight_ipv6_t ipv6, in bit<8> proto, in bit<32> length) {
    apply {
        if (ipv4.isValid()) {
            ipv4.checksum = hs_mend(ipv4.checksum,
                                    (bit<32>) (~ipv4.length) + length + (bit<32>) (~(bit<16>) ipv4.proto) + (bit<32>) proto);
            ipv4.length = (bit<16>) length;
            ipv4.proto = proto;
        } else {
            ipv6.payload_length = (bit<16>) (length - 40);
            ipv6.next_header = proto;
        }
    }
}
