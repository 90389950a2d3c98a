//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines asks for each 64-byte cache line that holds some of the bytes at p.
//
//go:noescape
func lines(p unsafe.Pointer, size uintptr)
