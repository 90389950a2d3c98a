package bmv2

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
)

const (
	// ExporterInterface is the exporter's end of the link that [Start] adds.
	ExporterInterface = "p4exporter"
	switchInterface   = "p4switch"
	controlPort       = "9090"
	startPatience     = 2 * time.Minute
)

// Process is a running psa_switch, and a client of it.
type Process struct {
	*Client
	cmd   *exec.Cmd
	said  tail
	ended chan struct{}
}

// Start runs a compiled program with these interfaces as its ports, and adds a
// link for its exporter. The switch takes orders on every address that it has,
// from anyone, so it runs only in a namespace. It ends when this process does.
func Start(ctx context.Context, ns *namespace.Namespace, compiled string, ports map[uint16]string) (*Process, error) {
	if ns == nil {
		return nil, errors.New("psa_switch is run only in a network namespace")
	}
	if err := addExporterLink(ns); err != nil {
		return nil, err
	}
	ports = maps.Clone(ports)
	ports[psa.ExporterPort] = switchInterface
	args := []string{"--thrift-port", controlPort, "--log-level", "off"}
	for _, id := range slices.Sorted(maps.Keys(ports)) {
		// With these on, libpcap keeps room for 64 kB in each slot of its buffer, and so for few packets.
		if err := ns.Disable(ports[id], append(namespace.Offload{"rx-gro"}, namespace.Segmentation...)); err != nil {
			return nil, err
		}
		args = append(args, "--interface", fmt.Sprintf("%d@%s", id, ports[id]))
	}
	p := &Process{cmd: exec.Command(Switch, append(args, compiled)...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.said, &p.said
	// In a group of its own, it is spared Ctrl-C, and can be read until it is stopped.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error, 2)
	go func() {
		defer close(p.ended)
		// Pdeathsig goes by the thread that started the child, so that one is kept.
		started <- ns.Do(func() error {
			if err := p.cmd.Start(); err != nil {
				return err
			}
			started <- nil
			return p.cmd.Wait()
		})
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	if err := p.connect(ctx, ns); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func addExporterLink(ns *namespace.Namespace) error {
	const mtu = 1500
	pair := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: ExporterInterface}
	pair.Name, pair.MTU = switchInterface, mtu
	if err := ns.Netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("add the exporter's link in %s: %w", ns.Name, err)
	}
	return errors.Join(ns.Up(switchInterface), ns.Up(ExporterInterface))
}

func (p *Process) connect(ctx context.Context, ns *namespace.Namespace) error {
	for deadline := time.Now().Add(startPatience); ; {
		err := ns.Do(func() (err error) {
			p.Client, err = Dial("127.0.0.1:" + controlPort)
			return err
		})
		if err == nil {
			// It listens a moment before it has the service for ports.
			if _, err = call(p.ports, "get_time_elapsed_us"); err == nil {
				return nil
			}
			_ = p.Close()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s has not started: %w", Switch, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.ended:
			return p.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Err says why the switch has ended, or is nil while it runs.
func (p *Process) Err() error {
	select {
	case <-p.ended:
		return fmt.Errorf("%s has ended (%s): %s", Switch, p.cmd.ProcessState, p.said.String())
	default:
		return nil
	}
}

// Stop ends the switch.
func (p *Process) Stop() {
	if p.Client != nil {
		_ = p.Close()
	}
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = slices.Delete(t.text, 0, max(len(t.text)-4096, 0))
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return lastWords(t.text)
}
