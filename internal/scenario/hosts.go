package scenario

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
)

// maxPorts keeps a node's port numbers within what every kind of report can carry.
const maxPorts = 4000

// numberHosts gives each edge node its hosts. Host hN on node S is 10.0.S.N,
// as in the IntSight paper, and larger networks carry into the next byte.
func (b *builder) numberHosts(perNode int) {
	for _, at := range b.edges {
		for range perNode {
			n := len(b.Hosts) + 1
			address := netip.AddrFrom4([4]byte{10, byte(at.ID >> 8), byte(at.ID), byte((n-1)%254 + 1)})
			b.addHost(&Host{Name: fmt.Sprint("h", n), Address: address}, at, b.hostSpeed)
		}
	}
}

func (b *builder) addHost(h *Host, at *Node, speed float64) {
	way := b.link
	if way.Speed = cmp.Or(speed, way.Speed); speed == 0 && b.graph != nil {
		// A REPETITA host stands for all of a node's customers, so its link is never the bottleneck.
		for _, l := range b.links {
			if l.a == at || l.b == at {
				way.Speed += max(l.forth.Speed, l.back.Speed)
			}
		}
	}
	h.Port = b.addPort(at, way)
	h.Port.Host = h
	b.Hosts, b.hosts[h.Name], b.addresses[h.Address] = append(b.Hosts, h), h, h.Name
}

// taken reports whether a node has the name, in any letter case, as the config compares them.
func (b *builder) taken(name string) bool {
	for _, n := range b.Nodes {
		if strings.EqualFold(n.Name, name) {
			return true
		}
	}
	return false
}

func (b *builder) readHosts(v strict.Value) error {
	return v.List(func(v strict.Value) error {
		var at *Node
		h, speed := new(Host), b.hostSpeed
		err := v.Map(strict.Fields{
			"name": strict.Text(&h.Name), "at": named(&at, "node", b.nodes), "address": strict.Addr(&h.Address),
			"port": strict.Int(&h.Service, 1, math.MaxUint16), "proto": readProto(&h.Proto), "speed": readSpeed(&speed),
		}, "name", "at", "address")
		switch {
		case err != nil:
			return err
		case b.hosts[h.Name] != nil || b.taken(h.Name):
			return v.Errorf("there is already a host or node called %q", h.Name)
		case !h.Address.Is4():
			return v.Errorf("%s is not an IPv4 address", h.Address)
		case b.addresses[h.Address] != "":
			return v.Errorf("%s is already the address of %s", h.Address, b.addresses[h.Address])
		case len(at.Ports) >= maxPorts:
			return v.Errorf("%s has more than %d hosts", at.Name, maxPorts)
		}
		b.addHost(h, at, speed)
		return nil
	})
}

// The protocols that flows may use.
const (
	tcp = 6
	udp = 17
)

func readProto(to *uint8) strict.Reader {
	return strict.Parsed(to, func(text string) (uint8, error) {
		if proto, err := model.ParseProto(text); err == nil && (proto == tcp || proto == udp) {
			return proto, nil
		}
		return 0, fmt.Errorf("%q is neither tcp nor udp", text)
	})
}
