package sim

import (
	"fmt"
	"strings"
)

// Telemetry is a kind of telemetry that the nodes can send.
type Telemetry string

// The kinds of telemetry.
const (
	Pathwise Telemetry = "pathwise"
	INTMD    Telemetry = "int-md"
	INTMX    Telemetry = "int-mx"
	INTXD    Telemetry = "int-xd"
	// IntSight is the rule of the IntSight paper, as a baseline.
	IntSight Telemetry = "intsight"
	Mirrors  Telemetry = "mirrors"
)

// Telemetries lists every kind.
func Telemetries() []Telemetry { return []Telemetry{Pathwise, INTMD, INTMX, INTXD, IntSight, Mirrors} }

// ParseTelemetry reads the name of a kind, in any letter case.
func ParseTelemetry(text string) (Telemetry, error) {
	var names []string
	for _, kind := range Telemetries() {
		if strings.EqualFold(text, string(kind)) {
			return kind, nil
		}
		names = append(names, string(kind))
	}
	return "", fmt.Errorf("%q is not a kind of telemetry: use %s", text, strings.Join(names, ", "))
}

// plane is what all the nodes do about telemetry. It sees a packet's bytes,
// its ports and its times, and nothing of the faults.
type plane interface {
	// ingress is called when a packet has come in, and egress as it leaves.
	ingress(*packet)
	egress(*packet)
	// drop is called instead of egress if the node discards the packet.
	drop(*packet, dropReason)
	tick()
	// finish sends what the nodes still hold after the last packet.
	finish()
}

// stateless is embedded by planes that act only as packets leave.
type stateless struct{}

func (stateless) ingress(*packet) {}
func (stateless) tick()           {}
func (stateless) finish()         {}

func newPlane(s *Sim) (plane, error) {
	switch s.opts.Telemetry {
	case Pathwise:
		return newPathwisePlane(s), nil
	case INTMD, INTMX, INTXD:
		return newINTPlane(s), nil
	case Mirrors:
		return newMirrorPlane(s), nil
	case IntSight:
		if len(s.nodes) >= 1<<10 {
			return nil, fmt.Errorf("IntSight numbers at most 1,023 nodes, and %s has %d", s.scenario.Name, len(s.nodes))
		}
		return newIntSightPlane(s), nil
	default:
		return nil, fmt.Errorf("%q is not a kind of telemetry", s.opts.Telemetry)
	}
}
