package config

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
)

// sonicKeys are the keys of a node that name its config_db.json.
type sonicKeys struct {
	path      string
	numbering configdb.Numbering
}

// fill gives n whatever the switch's file knows and the operator left out.
func (k sonicKeys) fill(v strict.Value, n *Node) error {
	if k.path == "" {
		if k.numbering != "" {
			return v.Errorf("port_numbers needs config_db")
		}
		return nil
	}
	if !filepath.IsAbs(k.path) {
		k.path = filepath.Join(filepath.Dir(v.File()), k.path)
	}
	db, err := configdb.Load(k.path)
	if err != nil {
		return v.Errorf("config_db: %v", err)
	}
	ports, err := db.Ports(cmp.Or(k.numbering, configdb.ByName))
	if err != nil {
		return v.Errorf("config_db: %v", err)
	}
	n.Name = cmp.Or(n.Name, db.Metadata("hostname"))
	n.Address = cmp.Or(n.Address, db.Address())
	if id := db.SwitchID(); id != 0 && !n.ID.Known() {
		n.ID = model.NodeID(uint64(id))
	}
	if !n.ID.Known() && !n.Address.IsValid() {
		return v.Errorf("%s has no SWITCH_ID and no loopback address: give the node an id or an address", k.path)
	}
	n.Ports = mergePorts(n.Ports, ports)
	return nil
}

// mergePorts completes the ports that the operator listed, and adds the rest.
// A listed name gives that port the listed number.
func mergePorts(listed []Port, found []configdb.PortInfo) []Port {
	merged := slices.Clone(listed)
	for _, f := range found {
		i := slices.IndexFunc(listed, func(p Port) bool { return p.Name == f.Name })
		if i < 0 {
			i = slices.IndexFunc(listed, func(p Port) bool { return p.ID == f.ID })
			if i >= 0 && slices.ContainsFunc(found, func(o configdb.PortInfo) bool { return o.Name == listed[i].Name }) {
				continue // its number was given to another port
			}
		}
		if i < 0 {
			i, merged = len(merged), append(merged, Port{ID: f.ID})
		}
		p := &merged[i]
		p.Name, p.Speed, p.Neighbour = cmp.Or(p.Name, f.Name), cmp.Or(p.Speed, f.Speed), cmp.Or(p.Neighbour, f.Neighbour)
	}
	return merged
}
