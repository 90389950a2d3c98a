package server

import (
	"bytes"
	"time"

	"github.com/hopsight/hopsight/internal/query"
)

const (
	watchEvery = 2 * time.Second
	// rememberEvery is how often the path table is saved. After a crash, the
	// nodes' announcements make up for what it missed.
	rememberEvery = time.Minute
	pathsName     = "pathwise_paths"
)

// watch logs the collector's own losses as they grow, for those who read the
// log and not doctor.
func (c *collector) watch() {
	look, save := time.NewTicker(watchEvery), time.NewTicker(rememberEvery)
	defer look.Stop()
	defer save.Stop()
	logged := map[string]uint64{}
	warn := func(message string, total uint64, attrs ...any) {
		if total > logged[message] {
			logged[message] = total
			c.log.Warn(message, append([]any{"total", total}, attrs...)...)
		}
	}
	for {
		select {
		case <-c.stop:
			return
		case <-save.C:
			c.remember()
		case <-look.C:
			c.mu.Lock()
			stats := c.receiver.Stats()
			in, limits := c.intake(stats), c.limits(stats)
			c.mu.Unlock()
			warn("the kernel dropped datagrams", in.KernelDrops)
			warn("datagrams were rejected", query.Sum(in.Rejected), "reasons", query.Counts(in.Rejected))
			for _, l := range limits {
				warn("the limit on "+l.Name+" was met", l.Hits, "limit", l.Max, "effect", l.Effect)
			}
		}
	}
}

func (c *collector) remember() {
	folder := c.server.folder
	if folder == nil {
		return
	}
	folder.Remember(ageingName, c.server.ageing.saved())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.savePaths()
}

func (c *collector) savePaths() {
	var table bytes.Buffer
	if err := c.front.SavePaths(&table); err != nil {
		c.log.Warn("the path table was not saved", "error", err)
	} else if folder := c.server.folder; folder != nil {
		folder.Remember(pathsName, table.Bytes())
	}
}

func (c *collector) recallPaths() {
	if c.server.folder == nil {
		return
	}
	table, err := c.server.folder.Recall(pathsName)
	if err == nil && len(table) > 0 {
		err = c.front.RestorePaths(bytes.NewReader(table))
	}
	if err != nil {
		c.log.Warn("the saved path table cannot be read, so paths are unresolved until nodes announce them", "error", err)
	}
}
