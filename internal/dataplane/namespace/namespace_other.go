//go:build !linux

package namespace

// Namespace exists only on Linux.
type Namespace struct{}
