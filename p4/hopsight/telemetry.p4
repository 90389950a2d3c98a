// hopsight's telemetry, as two parsers and two controls to add to a PSA program:
//
//   HopsightIngressParser, HopsightEgressParser   after the program's own link-layer headers
//   HopsightIngress, HopsightEgress               last in the program's own controls
//
// Include this file after psa.p4. Names that begin with "hopsight" are for the
// program to use, and those that begin with "hs" are internal.
#ifndef HOPSIGHT_TELEMETRY_P4
#define HOPSIGHT_TELEMETRY_P4

#include "constants.p4"
#include "headers.p4"
#include "arithmetic.p4"
#include "letter.p4"
#include "parser.p4"
#include "slots.p4"

#include "watch.p4"
#include "source.p4"
#include "ingress.p4"

#include "port.p4"
#include "transit.p4"
#include "sink.p4"
#include "int_md.p4"
#include "report.p4"
#include "outbox.p4"
#include "egress.p4"

#endif
