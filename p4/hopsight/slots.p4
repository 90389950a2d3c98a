// Gives a flow one of the two register slots that its hash picks. A slot that
// has been idle for its lifetime is free again, so nothing needs deleting.

#define HS_SLOT_NONE 2w0
#define HS_SLOT_KNOWN 2w1
#define HS_SLOT_NEW 2w2

control HsSlots(in bit<320> key, in bit<32> hash, in bit<64> now, in bool claim,
                out bit<32> slot, out bit<2> outcome)(bit<64> lifetime) {
    Register<bit<320>, bit<32>>(HOPSIGHT_FLOWS) owner;
    Register<bit<64>, bit<32>>(HOPSIGHT_FLOWS) held_until;

    apply {
        bit<32> first = hash & (HOPSIGHT_FLOWS - 1);
        bit<32> second = (hash >> 16) & (HOPSIGHT_FLOWS - 1);
        bit<320> first_owner = owner.read(first);
        bit<320> second_owner = owner.read(second);
        bit<64> first_until = held_until.read(first);
        bit<64> second_until = held_until.read(second);
        slot = first;
        outcome = HS_SLOT_NONE;
        if (first_owner == key && first_until != 0) {
            outcome = claim && first_until <= now ? HS_SLOT_NEW : HS_SLOT_KNOWN;
        } else if (second_owner == key && second_until != 0) {
            slot = second;
            outcome = claim && second_until <= now ? HS_SLOT_NEW : HS_SLOT_KNOWN;
        } else if (claim && first_until <= now) {
            outcome = HS_SLOT_NEW;
        } else if (claim && second_until <= now) {
            slot = second;
            outcome = HS_SLOT_NEW;
        }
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
