// Gives a flow one of the four register slots that its hash picks. A slot that
// has been idle for its lifetime is free again, so nothing needs deleting.

#define HS_SLOT_NONE 2w0
#define HS_SLOT_KNOWN 2w1
#define HS_SLOT_NEW 2w2

// The flow's own slot wins, wherever it comes. Otherwise the first free one does.
#define HS_TRY_SLOT(choice) { \
    bit<32> tried = (choice) & (HOPSIGHT_FLOWS - 1); \
    bit<320> holder = owner.read(tried); \
    bit<64> until = held_until.read(tried); \
    if (holder == key && until != 0) { \
        slot = tried; \
        outcome = claim && until <= now ? HS_SLOT_NEW : HS_SLOT_KNOWN; \
    } else if (claim && outcome == HS_SLOT_NONE && until <= now) { \
        slot = tried; \
        outcome = HS_SLOT_NEW; \
    } \
}

control HsSlots(in bit<320> key, in bit<32> hash, in bit<64> now, in bool claim,
                out bit<32> slot, out bit<2> outcome)(bit<64> lifetime) {
    Register<bit<320>, bit<32>>(HOPSIGHT_FLOWS) owner;
    Register<bit<64>, bit<32>>(HOPSIGHT_FLOWS) held_until;

    apply {
        bit<32> rehash = hs_stir(hash);
        slot = 0;
        outcome = HS_SLOT_NONE;
        HS_TRY_SLOT(hash) HS_TRY_SLOT(hash >> 16) HS_TRY_SLOT(rehash) HS_TRY_SLOT(rehash >> 16)
        if (claim && outcome != HS_SLOT_NONE) {
            owner.write(slot, key);
            held_until.write(slot, now + lifetime);
        }
    }
}

// A record is listed once, as FIELDS(F) with F(width, name) for each field, and
// these make a struct r of it, a register for each field, and the copies between.
#define HS_MEMBER(width, name) bit<width> name;
#define HS_REGISTER(width, name) Register<bit<width>, bit<32>>(HOPSIGHT_FLOWS) name;
#define HS_LOAD(width, name) r.name = name.read(slot);
#define HS_STORE(width, name) name.write(slot, r.name);
#define HS_ZERO(width, name) r.name = 0;
#define HS_JOIN(width, name) ++ r.name
