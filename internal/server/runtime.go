package server

import (
	"os"
	"runtime/debug"
)

// DefaultMaxMemory holds a million live flows.
const DefaultMaxMemory = 4_000_000_000

// TuneRuntime suits the garbage collector to a process that is only a server,
// unless the operator has set GOGC. Most of the heap is tables with few
// pointers, so collecting more often costs little and lowers the peak.
func TuneRuntime() {
	const growth = 35 // per cent
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growth)
	}
}
