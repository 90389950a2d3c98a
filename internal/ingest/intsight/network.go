package intsight

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// maxHosts follows from the address of host N on switch S, 10.0.S.N.
const maxHosts = 255

// network is what network.json says. Switches and hosts count from 1.
type network struct {
	switches, hostsPerSwitch int
	links                    [][]int // each switch's neighbours
	promises                 map[hostPair]*promise
	promised                 []hostPair // in file order
}

type hostPair struct{ src, dst int }

// promise is a flow's objectives. An epoch breaks them when it reaches a count.
type promise struct {
	limit       time.Duration
	latePackets uint64

	hasBandwidth      bool
	leastBytes, drops uint64
}

// readNetwork reads JSON as the subset of YAML that it is, which gives errors their lines.
func readNetwork(path string, warn func(string)) (*network, error) {
	root, err := strict.Load(path)
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "YAML", "JSON", 1))
	}
	n := &network{promises: map[hostPair]*promise{}}
	// In this order, since the later ones check names against the counts.
	sections := []struct {
		key      string
		required bool
		read     strict.Reader
	}{
		{"nodes", true, strict.Int(&n.switches, 1, maxHosts)},
		{"hosts_per_node", true, n.readHostsPerSwitch},
		{"node_links", true, n.readLinks},
		{"e2e_delay_slas", false, n.readPromises("[microseconds, late packets]", readDelay)},
		{"bandwidth_slas", false, n.readPromises("[bytes per epoch, drops]", readBandwidth)},
	}
	known := []string{"capture_traffic", "run_workload", "workload_file"}
	for _, s := range sections {
		known = append(known, s.key)
	}
	values := map[string]strict.Value{}
	err = root.Entries(func(name string, key, value strict.Value) error {
		if name = strings.ToLower(name); !slices.Contains(known, name) {
			warn(key.UnknownKey(known).Error() + " (ignored)")
		}
		values[name] = value
		return nil
	})
	for _, s := range sections {
		switch value, there := values[s.key]; {
		case err != nil:
		case there:
			err = s.read(value)
		case s.required:
			err = root.Errorf("%q is missing", s.key)
		}
	}
	return n, err
}

func (n *network) hosts() int            { return n.switches * n.hostsPerSwitch }
func (n *network) switchOf(host int) int { return (host-1)/n.hostsPerSwitch + 1 }

func (n *network) address(host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(n.switchOf(host)), byte(host)})
}

func hostName(host int) string { return "h" + strconv.Itoa(host) }

func (n *network) readHostsPerSwitch(v strict.Value) error {
	return strict.Int(&n.hostsPerSwitch, 1, maxHosts/n.switches)(v)
}

// numberAfter reads a name such as "s3" or "h10".
func numberAfter(prefix string, count int, to *int) strict.Reader {
	return strict.Parsed(to, func(name string) (int, error) {
		digits, ok := strings.CutPrefix(strings.ToLower(name), prefix)
		number, err := strconv.Atoi(digits)
		if !ok || err != nil || number < 1 || number > count {
			return 0, fmt.Errorf("%q is not one of %s1 to %s%d", name, prefix, prefix, count)
		}
		return number, nil
	})
}

// readTwo reads a list of two values, in the shape that it names in its error.
func readTwo(v strict.Value, shape string, first, second strict.Reader) error {
	var items []strict.Value
	err := v.List(func(item strict.Value) error { items = append(items, item); return nil })
	if err != nil || len(items) != 2 {
		return v.Errorf("expected %s", shape)
	}
	if err := first(items[0]); err != nil {
		return err
	}
	return second(items[1])
}

func (n *network) readLinks(v strict.Value) error {
	n.links = make([][]int, n.switches+1)
	return v.List(func(link strict.Value) error {
		var a, b int
		err := readTwo(link, `two switches, as in ["s1", "s2"]`, numberAfter("s", n.switches, &a), numberAfter("s", n.switches, &b))
		if err == nil && !slices.Contains(n.links[a], b) {
			n.links[a], n.links[b] = append(n.links[a], b), append(n.links[b], a)
		}
		return err
	})
}

func (n *network) readPromises(shape string, readers func(*promise) (first, second strict.Reader)) strict.Reader {
	return func(v strict.Value) error {
		return v.Entries(func(_ string, src, targets strict.Value) error {
			var pair hostPair
			if err := numberAfter("h", n.hosts(), &pair.src)(src); err != nil {
				return err
			}
			return targets.Entries(func(_ string, dst, numbers strict.Value) error {
				if err := numberAfter("h", n.hosts(), &pair.dst)(dst); err != nil {
					return err
				}
				if n.promises[pair] == nil {
					n.promises[pair], n.promised = new(promise), append(n.promised, pair)
				}
				first, second := readers(n.promises[pair])
				return readTwo(numbers, shape, first, second)
			})
		})
	}
}

func readDelay(p *promise) (first, second strict.Reader) {
	limit := func(to *time.Duration) strict.Reader {
		return strict.Parsed(to, func(text string) (time.Duration, error) {
			if _, err := strconv.ParseFloat(text, 64); err == nil {
				text += "us"
			}
			return units.ParseDuration(text)
		})
	}
	return strict.Positive(&p.limit, limit), strict.Int(&p.latePackets, 0, math.MaxUint32)
}

func readBandwidth(p *promise) (first, second strict.Reader) {
	p.hasBandwidth = true
	least := func(v strict.Value) error {
		var bps float64
		if strict.Rate(&bps)(v) == nil {
			p.leastBytes = uint64(math.Round(bps / 8 * wire.Epoch.Seconds()))
			return nil
		}
		return strict.Int(&p.leastBytes, 0, math.MaxUint32)(v)
	}
	return least, strict.Int(&p.drops, 0, math.MaxUint32)
}

func (n *network) config() *config.Config {
	c := &config.Config{}
	for s := 1; s <= n.switches; s++ {
		c.Nodes = append(c.Nodes, config.Node{ID: node(uint16(s)), Name: "s" + strconv.Itoa(s)})
	}
	net := func(host int) netip.Prefix { return netip.PrefixFrom(n.address(host), 32) }
	for h := 1; h <= n.hosts(); h++ {
		c.Hosts = append(c.Hosts, config.Host{Name: hostName(h), Net: net(h)})
	}
	for _, pair := range n.promised {
		p := n.promises[pair]
		o := model.Objective{
			Name: hostName(pair.src) + "-" + hostName(pair.dst), Window: wire.Epoch,
			Match: model.Match{Src: net(pair.src), Dst: net(pair.dst)},
		}
		if p.limit != 0 {
			o.Latency = []model.LatencyTarget{{Quantile: 1, Limit: p.limit, Spare: max(p.latePackets, 1) - 1}}
		}
		if p.hasBandwidth {
			o.Bandwidth = float64(p.leastBytes) * 8 * float64(time.Second) / float64(wire.Epoch)
			o.Loss = &model.LossTarget{Spare: max(p.drops, 1) - 1}
		}
		c.Objectives = append(c.Objectives, o)
	}
	return c
}
