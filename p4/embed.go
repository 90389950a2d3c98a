// Package p4 holds the data plane's P4 sources, so that an installed binary
// can write them out and compile them. docs/p4.md describes them.
package p4

import "embed"

// Main is the file in [Sources] that is a whole switch.
const Main = "hopsight_psa.p4"

// Sources is that switch and, in the folder hopsight, the telemetry controls.
//
//go:embed *.p4 hopsight/*.p4
var Sources embed.FS
