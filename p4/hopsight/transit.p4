// Adds this hop to a path-wise header. The source and the sink do so too.

#define HS_STEP_SETS 4096

control HsPathwiseHop(inout hopsight_headers_t hs, in hopsight_metadata_t m, in hs_settings_t settings, in hs_hop_t hop,
                      inout hs_letter_t letter) {
    // The steps that the exporter has been told of, two to a set.
    Register<bit<256>, bit<32>>(HS_STEP_SETS) told;

    apply {
        hs.pathwise.colour = hop.now[HS_COLOUR_BIT:HS_COLOUR_BIT];
        hs.pathwise.delay = hs.pathwise.delay |+| hop.delay;
        if (hs.pathwise.hops == 63) {
            if (hs.pathwise.exhausted == 0) {
                hs.pathwise.exhausted = 1;
                HsWriteDrop.apply(hs, m, HS_OUT_OF_HOPS, letter);
            }
            return;
        }
        bit<8> code = (bit<8>) hs_log(hop.delay, 8);
        if (code > hs.pathwise.worst_delay) {
            hs.pathwise.worst_hop = hs.pathwise.hops;
            hs.pathwise.worst_delay = code;
        }
        if (hop.contended) {
            bit<8> place = hs.pathwise.hops < 31 ? (bit<8>) hs.pathwise.hops : 31;
            hs.pathwise.contended = hs.pathwise.contended | (32w1 << place);
        }

        bit<32> next = hs_stir((bit<32>) hs.pathwise.path ^ hs_stir(settings.node));
        next = hs_stir(next ^ (bit<32>) hs.bridge.in_port);
        next = hs_stir(next ^ (bit<32>) hs.bridge.out_port) >> 8;

        // A step is told again in each period, and to each new exporter.
        bit<80> step = hs.pathwise.source ++ (bit<8>) hs.pathwise.hops ++ hs.pathwise.path ++ hs.bridge.in_port ++ hs.bridge.out_port;
        bit<128> mark = step ++ settings.session ++ (bit<16>) (hop.now >> HS_STEP_SHIFT);
        bit<256> marks = told.read(next & (HS_STEP_SETS - 1));
        if (marks[127:0] != mark && marks[255:128] != mark) {
            told.write(next & (HS_STEP_SETS - 1), marks[127:0] ++ mark);
            HS_WRITE(letter, 3, HS_STEP ++ 8w0 ++ step)
        }
        hs.pathwise.path = (bit<24>) next;
        hs.pathwise.hops = hs.pathwise.hops + 1;
    }
}
