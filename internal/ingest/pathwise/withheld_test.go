package pathwise_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

func TestOnlyALastingWaitForASinkIsShown(t *testing.T) {
	key := wire.Key{Source: 1, Flow: wire.Flow{Dst: netip.MustParseAddr("2001:db8::9").As16()}}
	for name, c := range map[string]struct {
		period                 time.Duration
		reports                uint64
		tagged, untagged, want uint64
	}{
		"a silent sink":      {period: time.Second, reports: 10, untagged: 100, want: 900},
		"a restart":          {period: time.Second, reports: 3, untagged: 100},
		"a sparse flow":      {period: 10 * time.Second, reports: 10, untagged: 3},
		"some sizes measure": {period: time.Second, reports: 10, tagged: 5, untagged: 100},
	} {
		collector, now := pathwise.New(&records{}), epoch
		w := wire.NewWriter(1, 0, func(d []byte) { _, _ = collector.Datagram(now, d) })
		for i := uint64(1); i <= c.reports; i++ {
			clock := int64(i) * int64(c.period)
			now = epoch.Add(time.Duration(clock))
			w.SetClock(clock)
			w.Sent(&wire.Sent{Key: key, Last: clock, Packets: i * c.tagged, Untagged: i * c.untagged, Withheld: true})
			w.Flush()
		}
		if got := collector.NodeStats(1).Withheld; got.Packets != c.want || c.want > 0 && got.To.String() != "2001:db8::9" {
			t.Errorf("%s: %+v, want %d packets", name, got, c.want)
		}
		if collector.Advance(now.Add(time.Hour)); collector.NodeStats(1).Withheld.Packets > 0 {
			t.Errorf("%s: still shown an hour later", name)
		}
	}
}
