// Package profile holds what is known about each kind of sender and cannot be
// read from its packets: field widths, units, sampling and drop reasons.
package profile

import (
	"time"

	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

// Profile describes one kind of sender.
type Profile struct {
	Name string
	// Layouts overrules the layout found from the bytes, by INT version.
	Layouts map[inthdr.Version]inthdr.Layout
	// Tick is one tick of the sender's timestamps, or 0 to infer it.
	Tick time.Duration
	// OnChange says that flow reports mark changes, and are no sample of packets.
	OnChange bool
	// Reasons is nil where the sender has no list of its own.
	Reasons *Reasons
}

type layouts = map[inthdr.Version]inthdr.Layout

var profiles = []*Profile{
	{Name: "bmv2", Tick: time.Microsecond},
	{Name: "fabric-tna", Tick: time.Nanosecond, OnChange: true, Reasons: fabricReasons},
	{Name: "geant", Tick: time.Nanosecond, Layouts: layouts{inthdr.V10: inthdr.LayoutGEANT}},
	{Name: "geant-wide-ports", Tick: time.Nanosecond, Layouts: layouts{inthdr.V10: inthdr.LayoutWidePorts}},
	{Name: "host-int", Tick: time.Nanosecond, OnChange: true},
	{Name: "netronome", Layouts: layouts{inthdr.V05: inthdr.LayoutNetronome}},
	{Name: "onos", Tick: time.Microsecond},
	{Name: "spec", Layouts: layouts{inthdr.V05: inthdr.Layout05, inthdr.V10: inthdr.Layout10, inthdr.V2: inthdr.Layout2}, Reasons: NoReasons},
	{Name: "tofino", Tick: time.Nanosecond, Reasons: tofinoReasons},
	{Name: "tofino-on-change", Tick: time.Nanosecond, OnChange: true, Reasons: tofinoReasons},
}

// Names returns the values that a node's profile may have, in order.
func Names() []string {
	names := make([]string, len(profiles))
	for i, p := range profiles {
		names[i] = p.Name
	}
	return names
}

// Named returns the profile with a lower-case name, or nil.
func Named(name string) *Profile {
	for _, p := range profiles {
		if p.Name == name {
			return p
		}
	}
	return nil
}
