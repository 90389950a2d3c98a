// Package prefetch asks the processor for memory that will be needed shortly.
//
// A plain load would hold up the work behind it until the memory came. Go has
// no way to say "fetch, but do not wait", so that one instruction is in assembly.
package prefetch

import "unsafe"

// Of starts to bring *p into the cache. It changes nothing, and p may be nil.
func Of[T any](p *T) { lines(unsafe.Pointer(p), unsafe.Sizeof(*p)) }
