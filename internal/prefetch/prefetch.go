// Package prefetch asks the processor for memory that will be needed shortly.
//
// A plain load would hold up the work behind it until the memory came. Go has
// no way to say "fetch, but do not wait", so that one instruction is in assembly.
package prefetch

import "unsafe"

// Of starts to bring *p into the cache. It changes nothing, and p may be nil.
func Of[T any](p *T) { lines(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// Span does so for count values of s from an index on, if they are within its capacity.
func Span[T any](s []T, from, count int) {
	if s = s[:cap(s)]; from >= 0 && from < len(s) && count <= len(s)-from {
		lines(unsafe.Pointer(&s[from]), uintptr(max(count, 0))*unsafe.Sizeof(s[0]))
	}
}
