package filter

import (
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

func TestMatchesSelectWhatTheFilterDoes(t *testing.T) {
	var flows []model.Flow
	hosts, ports := []string{"10.0.0.1", "10.0.0.2", "10.1.0.1", "fd00::1"}, []uint16{80, 443, 40000}
	for i := range 4 * 4 * 3 * 3 * 2 {
		flows = append(flows, model.FlowLabel{
			Src: hosts[i%4], Dst: hosts[i/4%4], SrcPort: ports[i/16%3], DstPort: ports[i/48%3], Proto: []string{"tcp", "udp"}[i/144],
		}.Flow())
	}
	for text, usable := range map[string]bool{
		"host 10.0.0.1 and tcp port 443": true, "net 10.0.0.0/8 and src net 10.0.0.0/24 and (port 80 or udp)": true,
		"portrange 1-500 and dst portrange 100-50000": true, "host fd00::1 or dst host 10.1.0.1": true, "src host 10.0.0.1 and net 10.0.0.0/8": true,
		"not tcp": false, "node 1": false, "tcp and udp": false, "(port 1 or 2 or 3 or 4 or 5) and (host 10.0.0.1 or 10.0.0.2)": false,
	} {
		e, err := Parse(text, &config.Config{})
		if err != nil {
			t.Fatal(err)
		}
		matches, err := e.Matches(32)
		if (err == nil) != usable {
			t.Fatalf("%s: %v", text, err)
		}
		for _, f := range flows {
			if got := slices.ContainsFunc(matches, func(m model.Match) bool { return m.Matches(&f) }); usable && got != e.Match(&f, nil) {
				t.Fatalf("%s: %s gives %t", text, f, got)
			}
		}
	}
}
