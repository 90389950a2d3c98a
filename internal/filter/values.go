package filter

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

// values returns the terms that a value stands for: a name may have several.
func (p *parser) values(kind string, t token) ([]Expr, error) {
	switch kind {
	case "host", "net":
		return p.networks(t)
	case "node":
		nodes, err := Nodes(t.text, p.cfg)
		if err != nil {
			return nil, t.errorf("%v", err)
		}
		terms := make([]Expr, len(nodes))
		for i, node := range nodes {
			terms[i] = Expr{Op: Node, Node: node}
		}
		return terms, nil
	case "proto":
		// tcpdump wants a backslash before a protocol that is also a keyword.
		proto, err := model.ParseProto(strings.TrimPrefix(t.text, `\`))
		if err != nil {
			return nil, t.errorf("%v%s", err, suggest(t.text, bareProtos))
		}
		return []Expr{{Op: Proto, Proto: proto}}, nil
	case "flow":
		number, err := strconv.ParseUint(t.text, 10, 32)
		if err != nil {
			return nil, t.errorf("%s is not a flow's number", t)
		}
		return []Expr{{Op: Number, Number: uint32(number)}}, nil
	}
	lowText, highText, isRange := strings.Cut(t.text, "-")
	if !isRange {
		highText = lowText
	}
	low, lowErr := strconv.ParseUint(lowText, 10, 16)
	high, highErr := strconv.ParseUint(highText, 10, 16)
	switch {
	case lowErr != nil || highErr != nil:
		return nil, t.errorf("%s is not a port from 0 to 65535, or a range such as 8000-8099", t)
	case low > high:
		return nil, t.errorf("the range %s runs backwards", t)
	}
	return []Expr{{Op: Port, Ports: model.PortRange{Low: uint16(low), High: uint16(high)}}}, nil
}

func (p *parser) networks(t token) ([]Expr, error) {
	if ip, err := netip.ParseAddr(t.text); err == nil {
		ip = ip.Unmap().WithZone("")
		return []Expr{{Op: Net, Net: netip.PrefixFrom(ip, ip.BitLen())}}, nil
	}
	if net, err := netip.ParsePrefix(t.text); err == nil {
		if net != net.Masked() {
			return nil, t.errorf("%s has bits set past its length; did you mean %q?", t, net.Masked())
		}
		if net.Addr().Is4In6() {
			net = netip.PrefixFrom(net.Addr().Unmap(), net.Bits()-96)
		}
		return []Expr{{Op: Net, Net: net}}, nil
	}
	var terms []Expr
	var names []string
	for _, host := range p.cfg.Hosts {
		names = append(names, host.Name)
		if strings.EqualFold(host.Name, t.text) {
			terms = append(terms, Expr{Op: Net, Net: host.Net})
		}
	}
	if len(terms) == 0 {
		return nil, t.errorf("%s is not an address, a network such as 10.1.0.0/24, or a host named in the configuration%s",
			t, suggest(t.text, slices.Concat(names, kinds)))
	}
	return terms, nil
}

// Nodes returns the identities of the node with a given name, id or address.
// A configured node has two if it has both an id and an address.
func Nodes(text string, cfg *config.Config) ([]model.Node, error) {
	var names []string
	for i := range cfg.Nodes {
		if cfg.Nodes[i].Name == text && text != "" {
			return identities(&cfg.Nodes[i]), nil
		}
		names = append(names, cfg.Nodes[i].Name)
	}
	if node, err := model.ParseNode(text); err == nil && node.Known() {
		if known := cfg.Node(node); known != nil {
			return identities(known), nil
		}
		return []model.Node{node}, nil
	}
	if i := slices.IndexFunc(names, func(name string) bool { return name != "" && strings.EqualFold(name, text) }); i >= 0 {
		return identities(&cfg.Nodes[i]), nil
	}
	return nil, fmt.Errorf("%q is not a node's id, its address, or a name in the configuration%s", text, suggest(text, names))
}

func identities(node *config.Node) []model.Node {
	if node.Address.IsValid() {
		return slices.Compact([]model.Node{node.ID, model.NodeAt(model.AddrOf(node.Address))})
	}
	return []model.Node{node.ID}
}
