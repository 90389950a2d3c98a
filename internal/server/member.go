package server

import (
	"context"
	"time"

	"github.com/hopsight/hopsight/internal/cluster"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

// What a collector does as one of several, which it is if it has an inlet.

const notACollector = "from a reshuffler, which needs --role collector here"

// relayed takes a reshuffler's message, and reports whether p was one.
func (c *collector) relayed(p *receive.Packet) bool {
	switch {
	case p.IP || !relay.Is(p.Data):
		return false
	case c.inlet == nil:
		c.rejected[notACollector]++
	default:
		if err := c.inlet.Message(c.front.Decoder, p.Time, p.From, p.Data); err != nil {
			c.rejected[err.Error()]++
		} else {
			c.used++
		}
	}
	return true
}

// share stores rows for the analyzer, with what they speak for.
func (c *collector) share(b *model.Batch) {
	member, view, unsettled := c.inlet.Share(b.Now)
	c.server.shared.SetShare(clickhouse.Share{Member: member, View: view, Unsettled: unsettled})
	c.stored(c.server.shared.Append(b))
	c.exports.Batch(&model.Batch{Now: b.Now}) // the analyzer exports the rows
}

// report tells the analyzer how the collector is.
func (c *collector) report() {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { <-c.stop; cancel() }()
	ticker := time.NewTicker(cluster.ReportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-ticker.C:
			// The store warns if it is away, and the next report makes up for this one.
			_ = cluster.Publish(ctx, c.server.shared.Store, c.server.shared.name, c.state())
		}
	}
}
