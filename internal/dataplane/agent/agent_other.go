//go:build !linux

package agent

import (
	"context"
	"errors"
	"runtime"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

var errNotLinux = errors.New("the agent runs eBPF programs and needs Linux, and this is " + runtime.GOOS)

// Agent exists only on Linux.
type Agent struct{}

// Start fails.
func Start(Options) (*Agent, error) { return nil, errNotLinux }

// Reload fails.
func (*Agent) Reload(*config.Config) error { return errNotLinux }

// Stats returns nothing.
func (*Agent) Stats() Stats { return Stats{} }

// Close does nothing.
func (*Agent) Close() error { return nil }

// Check reports that this is not Linux.
func Check(Options) []Finding {
	return []Finding{{Failed, "system", errNotLinux.Error(), "run it on the Linux router itself"}}
}

// Remove fails.
func Remove(context.Context, *namespace.Namespace, bool) ([]string, error) { return nil, errNotLinux }
