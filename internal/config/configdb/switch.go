package configdb

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	metadata          = "DEVICE_METADATA"
	neighbours        = "DEVICE_NEIGHBOR"
	neighbourMetadata = "DEVICE_NEIGHBOR_METADATA"
	lagMembers        = "PORTCHANNEL_MEMBER"
	loopbacks         = "LOOPBACK_INTERFACE"
)

// switchTables say what the switch is and how it is wired.
var switchTables = []string{metadata, Port, LAG, lagMembers, neighbours, neighbourMetadata, loopbacks}

// Metadata returns a fact about the switch, such as "hostname" or "platform".
func (db *DB) Metadata(field string) string { return db.Tables[metadata]["localhost"].Text(field) }

// Setting returns the value of a DTEL key that has one. orchagent reads the
// first field, whatever its name.
func (db *DB) Setting(key string) string {
	e := db.Tables[DTel][key]
	if fields := e.Fields(); !e.Has(key) && len(fields) > 0 {
		return e.Text(fields[0])
	}
	return e.Text(key)
}

// Number reads a number as orchagent does: 0x starts hexadecimal, and 0 octal.
func Number(text string) (uint64, bool) {
	text = strings.TrimPrefix(strings.TrimLeft(text, " \t"), "+")
	base := 10
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		text, base = hex, 16
	} else if strings.HasPrefix(text, "0") {
		base = 8
	}
	n, err := strconv.ParseUint(text, base, 64)
	return n, err == nil
}

// SwitchID returns the id in the switch's DTel reports, or 0 if it has none.
func (db *DB) SwitchID() uint32 {
	if n, ok := Number(db.Setting("SWITCH_ID")); ok && n < 1<<32 {
		return uint32(n)
	}
	return 0
}

// Loopback returns the first loopback address of a family, if there is one.
func (db *DB) Loopback(v4 bool) netip.Addr {
	for _, key := range db.Tables[loopbacks].Keys() {
		_, text, _ := strings.Cut(key, "|")
		if net, err := netip.ParsePrefix(text); err == nil && net.Addr().Is4() == v4 {
			return net.Addr()
		}
	}
	return netip.Addr{}
}

// Address returns the address that the switch sends telemetry from: that of a
// report or mirror session, or else its loopback's.
func (db *DB) Address() netip.Addr {
	for _, from := range [][2]string{{ReportSession, "SRC_IP"}, {MirrorSession, "src_ip"}} {
		table := db.Tables[from[0]]
		for _, key := range table.Keys() {
			if a, err := netip.ParseAddr(table[key].Text(from[1])); err == nil && !a.IsUnspecified() {
				return a
			}
		}
	}
	if a := db.Loopback(true); a.IsValid() {
		return a
	}
	return db.Loopback(false)
}

// LAGs returns the LAG of each port that is in one.
func (db *DB) LAGs() map[string]string {
	lags := map[string]string{}
	for lag, e := range db.Tables[LAG] {
		for _, port := range e.List("members") {
			lags[port] = lag
		}
	}
	for key := range db.Tables[lagMembers] {
		lag, port, _ := strings.Cut(key, "|")
		lags[port] = lag
	}
	return lags
}

// Neighbour returns the name of the device at the other end of a port, or "".
func (db *DB) Neighbour(port string) string { return db.Tables[neighbours][port].Text("name") }

// FacesSwitch reports whether a port's neighbour is known to be a switch.
func (db *DB) FacesSwitch(port string) bool {
	return strings.Contains(db.Tables[neighbourMetadata][db.Neighbour(port)].Text("type"), "Router")
}

// Numbering says which of a port's numbers its telemetry carries. That is up
// to the chip, and the database does not record it.
type Numbering string

// The numberings.
const (
	ByName  Numbering = "name"  // 48 for Ethernet48
	ByIndex Numbering = "index" // its place on the front panel
	ByLane  Numbering = "lane"  // its first lane
)

// PortInfo is a front-panel port.
type PortInfo struct {
	ID              uint32
	Name, Neighbour string
	Speed           uint64 // bit/s, or 0 if not given
}

// internalPorts start the names of ports inside a chassis, whose numbers
// repeat those of the front panel.
var internalPorts = []string{"Ethernet-BP", "Ethernet-IB", "Ethernet-Rec"}

// Ports lists the front-panel ports. Two with one number are an error, since
// either name could be the wrong one.
func (db *DB) Ports(by Numbering) ([]PortInfo, error) {
	var ports []PortInfo
	owners := map[uint64]string{}
	for _, name := range db.Tables[Port].Keys() {
		if slices.ContainsFunc(internalPorts, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		e := db.Tables[Port][name]
		fail := func(format string, args ...any) error {
			return db.errorf(db.Line(Port, name), "%s: %s", Key(Port, name), fmt.Sprintf(format, args...))
		}
		number := name[len(strings.TrimRight(name, "0123456789")):]
		switch by {
		case ByIndex:
			number = e.Text("index")
		case ByLane:
			number, _, _ = strings.Cut(e.Text("lanes"), ",")
		}
		id, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
		if err != nil {
			return nil, fail("its %s gives no port number", by)
		}
		if other, taken := owners[id]; taken {
			return nil, fail("its %s gives number %d, as that of %s does", by, id, other)
		}
		owners[id] = name
		megabits, err := strconv.ParseUint(strings.TrimSpace(e.Text("speed")), 10, 32)
		if err != nil && e.Text("speed") != "" {
			return nil, fail("speed %q is not a number of Mbit/s", e.Text("speed"))
		}
		ports = append(ports, PortInfo{uint32(id), name, db.Neighbour(name), megabits * 1e6})
	}
	return ports, nil
}
