//go:build !linux

package namespace

// Namespace exists only on Linux.
type Namespace struct{}

// Do runs f.
func (*Namespace) Do(f func() error) error { return f() }
