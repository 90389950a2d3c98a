// Package room holds the process to a limit on its memory. Tables ask it
// before they grow. It goes by the live heap and not by counts of entries,
// since an entry's size depends on what the senders send.
//
// With no limit set every table has its full size, and results depend on the
// input alone.
package room

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// The shares of the limit, in per cent. The rest is for garbage, for answers in
// the making, and for entries that grow once they are in.
const (
	// From tightAt of live heap, new connections are kept by service.
	tightAt = 35
	// From fullAt, tables take nothing new past their reserve.
	fullAt = 42
	// runtimeShare leaves out what Go does not count: the program and SQLite.
	runtimeShare = 80
)

// reserve is the part of its size that a table can always use, so that a flood
// of flows does not keep out a new sender.
const reserve = 64

var limit, live, tightFrom, fullFrom atomic.Int64

// Hold sets the limit in bytes, and keeps to it until ctx ends.
func Hold(ctx context.Context, bytes int64) {
	limit.Store(bytes)
	tightFrom.Store(bytes / 100 * tightAt)
	fullFrom.Store(bytes / 100 * fullAt)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes / 100 * runtimeShare)
	}
	go func() {
		defer live.Store(0)
		tick := time.NewTicker(50 * time.Millisecond)
		defer tick.Stop()
		growth := 0
		for sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ctx.Err() == nil; <-tick.C {
			metrics.Read(sample)
			live.Store(int64(sample[0].Value.Uint64()))
			if next := growthFor(live.Load(), bytes); next != growth && os.Getenv("GOGC") == "" {
				growth = next
				debug.SetGCPercent(growth)
			}
		}
	}()
}

// growthFor returns by how many per cent the heap may grow between collections.
// A large heap is mostly tables with few pointers, so collecting it often costs
// little and lowers the peak. A small one may take a 32nd of the limit.
func growthFor(live, limit int64) int {
	growth := 35
	for growth < 280 && live*int64(2*growth)/100 < limit/32 {
		growth *= 2
	}
	return growth
}

// Tight reports whether tables should give up detail to save memory.
func Tight() bool { return live.Load() > tightFrom.Load() }

// Full reports whether a table with count entries, and at most size, must take no more.
func Full(count, size int) bool {
	return count >= size || count >= size/reserve && live.Load() > fullFrom.Load()
}

// Share returns size, or less if so many things of that cost would take over
// an eighth of the limit. It is for queues and pools, which are sized once.
func Share(size, cost int) int {
	if bytes := limit.Load(); bytes > 0 {
		return int(min(int64(size), bytes/8/int64(cost)))
	}
	return size
}

// Use returns the live heap, and the size at which tables begin to give up
// detail. Both are 0 if there is no limit.
func Use() (used, most uint64) { return uint64(live.Load()), uint64(tightFrom.Load()) }
