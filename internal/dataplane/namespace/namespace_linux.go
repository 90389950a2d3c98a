package namespace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Dir is where named namespaces are bound, and where `ip netns` finds them.
const Dir = "/run/netns"

// Namespace is an open, named network namespace.
type Namespace struct {
	Name string
	// Netlink configures the namespace from any goroutine.
	Netlink *netlink.Handle
	handle  netns.NsHandle
}

// UniqueName returns prefix followed by this process's id and a random tail.
func UniqueName(prefix string) string {
	return fmt.Sprintf("%s-%d-%s", prefix, os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

// Create makes a namespace with its loopback up and with no wait for IPv6
// duplicate detection. It outlives the process, until [Namespace.Delete].
func Create(name string) (*Namespace, error) {
	err := onSpareThread(func() error {
		handle, err := netns.NewNamed(name)
		if err != nil {
			return err
		}
		return handle.Close()
	})
	if err != nil {
		return nil, fmt.Errorf("create network namespace %s: %w", name, err)
	}
	n, err := Open(name)
	if err != nil {
		return nil, errors.Join(err, netns.DeleteNamed(name))
	}
	err = errors.Join(n.Up("lo"), n.Sysctl("net/ipv6/conf/default/accept_dad", "0"), n.Sysctl("net/ipv6/conf/all/accept_dad", "0"))
	if err != nil {
		return nil, errors.Join(err, n.Delete())
	}
	return n, nil
}

// Open opens a namespace that exists.
func Open(name string) (*Namespace, error) {
	handle, err := netns.GetFromPath(filepath.Join(Dir, name))
	if err != nil {
		return nil, fmt.Errorf("open network namespace %s: %w", name, err)
	}
	n := &Namespace{Name: name, handle: handle}
	err = n.Do(func() (err error) {
		n.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return n, nil
}

// Close lets go of the namespace and leaves it in place.
func (n *Namespace) Close() error {
	n.Netlink.Close()
	return n.handle.Close()
}

// Delete closes the namespace and removes its name. The kernel frees it, with
// its devices and their programs, once no process or socket is left in it.
func (n *Namespace) Delete() error { return errors.Join(n.Close(), netns.DeleteNamed(n.Name)) }

// Do runs f inside the namespace. Sockets that f opens and processes that it
// starts stay there; goroutines that it starts do not. With a nil Namespace,
// f runs in the process's own.
func (n *Namespace) Do(f func() error) error {
	if n == nil {
		return f()
	}
	return onSpareThread(func() error {
		if err := netns.Set(n.handle); err != nil {
			return fmt.Errorf("enter network namespace %s: %w", n.Name, err)
		}
		return f()
	})
}

// onSpareThread runs f on a thread that may change namespace, and puts the
// thread back after. A thread that cannot be put back ends with its goroutine.
func onSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		err = f()
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, home.Close())
	}()
	return <-done
}

// Start starts cmd inside the namespace.
func (n *Namespace) Start(cmd *exec.Cmd) error { return n.Do(cmd.Start) }

// Run runs a program inside the namespace and returns all that it printed.
func (n *Namespace) Run(ctx context.Context, program string, args ...string) ([]byte, error) {
	var out []byte
	err := n.Do(func() (err error) {
		out, err = exec.CommandContext(ctx, program, args...).CombinedOutput()
		return err
	})
	if err != nil {
		return out, fmt.Errorf("%s %s in %s: %w: %s", program, strings.Join(args, " "), n.Name, err, out)
	}
	return out, nil
}

// Sysctl sets one of the namespace's own settings, such as "net/ipv4/ip_forward".
func (n *Namespace) Sysctl(key, value string) error {
	if !strings.HasPrefix(filepath.Clean(key), "net/") {
		return fmt.Errorf("sysctl %s does not belong to a network namespace", key)
	}
	return n.Do(func() error { return os.WriteFile(filepath.Join("/proc/sys", key), []byte(value), 0) })
}

// Forward makes the namespace a router for IPv4 and IPv6.
func (n *Namespace) Forward() error {
	return errors.Join(n.Sysctl("net/ipv4/ip_forward", "1"), n.Sysctl("net/ipv6/conf/all/forwarding", "1"),
		n.Sysctl("net/ipv4/conf/all/rp_filter", "0"), n.Sysctl("net/ipv4/conf/default/rp_filter", "0"))
}
