package config

import (
	"net/netip"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// ReadHosts reads the "hosts" section. One name may stand for several networks.
func ReadHosts(to *[]Host) strict.Reader {
	nets := strict.Unique[netip.Prefix]{}
	return strict.Each(to, func(v strict.Value, h *Host) error {
		err := v.Map(strict.Fields{"name": strict.Text(&h.Name), "net": strict.Prefix(&h.Net)}, "name", "net")
		if err != nil {
			return err
		}
		return nets.Add(v, h.Net, "net %s", prefixText(h.Net))
	})
}

type hostText struct {
	Name string `yaml:"name"`
	Net  string `yaml:"net"`
}

func (h Host) text() hostText { return hostText{Name: h.Name, Net: prefixText(h.Net)} }

func prefixText(p netip.Prefix) string {
	switch {
	case !p.IsValid():
		return ""
	case p.IsSingleIP():
		return p.Addr().String()
	}
	return p.String()
}
