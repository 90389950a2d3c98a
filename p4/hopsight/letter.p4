// A letter is what one packet has to tell the exporter: records of whole words,
// each beginning with its kind. internal/dataplane/psa reads them.

#define HS_LETTER_WORDS 127

// The text is in two parts, as wide as p4c allows. Its last word is in the lowest bits.
struct hs_letter_t {
    bit<16> words;
    bit<2048> high;
    bit<2048> low;
    hs_split_t split;
}

#define HS_WRITE(letter, count, value) \
    letter.high = letter.high[2047 - 32 * count:0] ++ letter.low[2047:2048 - 32 * count]; \
    letter.low = letter.low[2047 - 32 * count:0] ++ (value); \
    letter.words = letter.words + count;

// Ten words: a flow, and what tells its lives and sources apart.
#define HS_KEY(m, generation, source) (m.src ++ m.dst ++ m.src_port ++ m.dst_port ++ m.proto ++ (bit<8>) generation ++ source)

// Tells of a packet that was dropped, or ran out of hops.
control HsWriteDrop(in hopsight_headers_t hs, in hopsight_metadata_t m, in bit<8> reason, inout hs_letter_t letter) {
    apply {
        bit<16> source = 0;
        bit<32> place = 0;
        if (hs.pathwise.isValid() && hs.bridge.trusted == 1) {
            source = hs.pathwise.source;
            place = (bit<8>) hs.pathwise.hops ++ hs.pathwise.path;
        }
        HS_WRITE(letter, 13, HS_DROP ++ reason ++ hs.bridge.out_port ++ 32w1 ++ place ++ HS_KEY(m, m.has_flow, source))
    }
}
