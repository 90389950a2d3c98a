//go:build unix

package testenv

import (
	"syscall"
	"time"
)

// CPUTime returns the processor time that this process has used. Benchmarks
// report it because wall time on a shared machine measures the neighbours.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return 0
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
