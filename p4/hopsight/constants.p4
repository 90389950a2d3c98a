// What may be set with -D, and the numbers that the exporter shares.

// Marks tagged packets: "udp_port" in the config.
#ifndef HOPSIGHT_UDP_PORT
#define HOPSIGHT_UDP_PORT 18520
#endif

// PSA leaves the unit of timestamps to the target. bmv2 counts microseconds.
#ifndef HOPSIGHT_NS_PER_TICK
#define HOPSIGHT_NS_PER_TICK 1000
#endif

// Flows counted as source, and as sink. A power of two, up to 65536.
#ifndef HOPSIGHT_FLOWS
#define HOPSIGHT_FLOWS 8192
#endif

// The port that leads to the exporter, and the clone session that sends there.
#ifndef HOPSIGHT_EXPORTER_PORT
#define HOPSIGHT_EXPORTER_PORT 511
#endif
#ifndef HOPSIGHT_CLONE_SESSION
#define HOPSIGHT_CLONE_SESSION 511
#endif

// Drop reasons, as the public switch programs number them. 0 is "not given".
#define HOPSIGHT_DROP_TTL 26
#define HOPSIGHT_DROP_NO_ROUTE 29
#define HOPSIGHT_DROP_QUEUE 71
#define HOPSIGHT_DROP_ACL 80
#define HS_DROP_FORGED 254
#define HS_OUT_OF_HOPS 255

// Ports from HS_OTHER_PORT up share one set of counters, which nothing reads.
#define HS_PORTS 512
#define HS_OTHER_PORT 511
#define HS_NO_PORT 0xffff
// Each port has this many queues, by class of service.
#define HS_CLASSES 8

#define HS_ETHER_IPV4 0x0800
#define HS_ETHER_IPV6 0x86dd
#define HS_ETHER_EXPORTER 0x88b5
#define HS_TCP 6
#define HS_UDP 17

#define HS_MODE_OFF 0
#define HS_MODE_PATHWISE 1
#define HS_MODE_INT_MD 2
#define HS_MODE_POSTCARDS 3

// A tag is a UDP header, an INT 2.1 shim, and what the shim's type says.
#define HS_TAG_NONE 0
#define HS_TAG_INT_MD 1
#define HS_TAG_PATHWISE 7
#define HS_TAG_TRIAL 15
#define HS_PATHWISE_BYTES 40
#define HS_INT_MD_BYTES 24

// Bits of the clock in ns: see internal/wire/pathwise and internal/dataplane/register.
#define HS_CLOCK_SHIFT 10
#define HS_COLOUR_BIT 28
#define HS_WAKE_SHIFT 30
#define HS_STEP_SHIFT 34
#define HS_SECOND 64w1000000000

// What the exporter asks.
#define HS_ASK_HELLO 1
#define HS_ASK_NEXT 2
#define HS_ASK_PORT 3
#define HS_ASK_SOURCE 4
#define HS_ASK_SINK 5

// The kinds of record in a letter.
#define HS_SENDING 8w1
#define HS_STEP 8w2
#define HS_SINK_BEGAN 8w3
#define HS_SINK 8w4
#define HS_DROP 8w5
#define HS_TRIAL 8w6
#define HS_PORT 8w7
#define HS_REPORT 8w8

// Changes whenever asks or letters do.
#define HS_VERSION 1
