package config

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/profile"
	"github.com/hopsight/hopsight/internal/units"
)

// ReadNodes reads the "nodes" section.
func ReadNodes(to *[]Node) strict.Reader {
	ids, names, addresses := strict.Unique[model.Node]{}, strict.Unique[string]{}, strict.Unique[netip.Addr]{}
	return strict.Each(to, func(v strict.Value, n *Node) error {
		err := readNode(v, n)
		if _, numbered := n.ID.ID(); err == nil && numbered {
			err = ids.Add(v, n.ID, "id %s", n.ID)
		}
		if err == nil && n.Address.IsValid() {
			err = addresses.Add(v, n.Address, "address %s", n.Address)
		}
		if err == nil && n.Name != "" {
			err = names.Add(v, strings.ToLower(n.Name), "name %q", n.Name)
		}
		return err
	})
}

func readNode(v strict.Value, n *Node) error {
	var sonic sonicKeys
	err := v.Map(strict.Fields{
		"id": func(v strict.Value) error {
			var id uint64
			err := strict.Int(&id, 0, math.MaxUint64)(v)
			n.ID = model.NodeID(id)
			return err
		},
		"name":          strict.Text(&n.Name),
		"address":       strict.Addr(&n.Address),
		"profile":       strict.OneOf(&n.Profile, profile.Names()...),
		"latency_unit":  strict.Positive(&n.LatencyUnit, readTick),
		"reports_drops": strict.Bool(&n.ReportsDrops),
		"ports":         readPorts(&n.Ports),
		"config_db":     strict.Text(&sonic.path),
		"port_numbers":  strict.OneOf(&sonic.numbering, configdb.ByName, configdb.ByIndex, configdb.ByLane),
	})
	if err == nil {
		err = sonic.fill(v, n)
	}
	if err != nil || n.ID.Known() {
		return err
	}
	if !n.Address.IsValid() {
		return v.Errorf("a node needs an id or an address")
	}
	n.ID = model.NodeAt(model.AddrOf(n.Address))
	return nil
}

// readTick reads a duration, or a bare unit such as "us" for one of it.
func readTick(to *time.Duration) strict.Reader {
	return strict.Parsed(to, func(text string) (time.Duration, error) {
		if text != "" && !strings.ContainsAny(text, "0123456789") {
			if tick, err := units.ParseDuration("1" + text); err == nil {
				return tick, nil
			}
			return 0, fmt.Errorf("%q is neither ns, us or ms nor a duration such as 256ns", text)
		}
		return units.ParseDuration(text)
	})
}

// readPorts reads a list of ports, or a mapping from a port's number to its
// name or to its other keys.
func readPorts(to *[]Port) strict.Reader {
	ids, names := strict.Unique[uint32]{}, strict.Unique[string]{}
	add := func(v strict.Value, p Port) error {
		*to = append(*to, p)
		err := ids.Add(v, p.ID, "port %d", p.ID)
		if err == nil && p.Name != "" {
			err = names.Add(v, p.Name, "port name %q", p.Name)
		}
		return err
	}
	return func(v strict.Value) error {
		if !v.IsMap() {
			return v.List(func(item strict.Value) error {
				var p Port
				fields := p.fields()
				fields["id"] = strict.Int(&p.ID, 0, model.NoPort-1)
				if err := item.Map(fields, "id"); err != nil {
					return err
				}
				return add(item, p)
			})
		}
		return v.Entries(func(_ string, key, value strict.Value) error {
			var p Port
			if err := strict.Int(&p.ID, 0, model.NoPort-1)(key); err != nil {
				return err
			}
			read := strict.Text(&p.Name)
			if value.IsMap() {
				read = func(v strict.Value) error { return v.Map(p.fields()) }
			}
			if err := read(value); err != nil {
				return err
			}
			return add(key, p)
		})
	}
}

func (p *Port) fields() strict.Fields {
	return strict.Fields{
		"name":      strict.Text(&p.Name),
		"neighbour": strict.Text(&p.Neighbour),
		"speed": func(v strict.Value) error {
			var bps float64
			err := strict.Positive(&bps, strict.Rate)(v)
			p.Speed = uint64(math.Ceil(bps))
			return err
		},
	}
}

type nodeText struct {
	ID           *uint64    `yaml:"id,omitempty"`
	Name         string     `yaml:"name,omitempty"`
	Address      string     `yaml:"address,omitempty"`
	Profile      string     `yaml:"profile,omitempty"`
	LatencyUnit  string     `yaml:"latency_unit,omitempty"`
	ReportsDrops bool       `yaml:"reports_drops,omitempty"`
	Ports        []portText `yaml:"ports,omitempty"`
}

type portText struct {
	ID        uint32 `yaml:"id"`
	Name      string `yaml:"name,omitempty"`
	Speed     string `yaml:"speed,omitempty"`
	Neighbour string `yaml:"neighbour,omitempty"`
}

func (n Node) text() nodeText {
	t := nodeText{Name: n.Name, Profile: n.Profile, ReportsDrops: n.ReportsDrops, Ports: texts(n.Ports, Port.text)}
	if id, numbered := n.ID.ID(); numbered {
		t.ID = &id
	} else {
		t.Address = n.ID.String()
	}
	if n.Address.IsValid() {
		t.Address = n.Address.String()
	}
	if n.LatencyUnit != 0 {
		t.LatencyUnit = units.ExactDuration(n.LatencyUnit)
	}
	return t
}

func (p Port) text() portText {
	t := portText{ID: p.ID, Name: p.Name, Neighbour: p.Neighbour}
	if p.Speed != 0 {
		t.Speed = units.ExactRate(float64(p.Speed))
	}
	return t
}
