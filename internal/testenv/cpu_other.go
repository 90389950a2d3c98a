//go:build !unix

package testenv

import "time"

var started = time.Now()

// CPUTime falls back to wall time where there is no getrusage.
func CPUTime() time.Duration { return time.Since(started) }
