package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

// Each lab has a folder here, which its process keeps locked. One that can be
// locked is that of a lab that crashed. Like namespaces, it goes at a reboot.
const (
	stateDir = "/run/hopsight-lab"
	// prefixFile says how the names of the lab's namespaces begin. It is written before the first is made.
	prefixFile  = "prefix"
	controlFile = "control"
)

// Usable says what is needed if this process cannot run a lab.
func Usable() error {
	if os.Geteuid() != 0 {
		return errors.New("a lab needs root, to make network namespaces and load eBPF programs: run it with sudo, or try hopsight demo, which needs none")
	}
	sets, header := [2]unix.CapUserData{}, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW
	if unix.Capget(&header, &sets[0]) == nil && sets[0].Effective&needed != needed {
		return errors.New("a lab needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW, which root does not have here: in a container, use --privileged")
	}
	return nil
}

// claim is a lab's hold on its name.
type claim struct {
	dir    *os.File
	prefix string
}

func lock(dir string, flags int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|flags); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// exclusively keeps a folder from being swept between its making and its locking.
func exclusively(do func() error) error {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	all, err := lock(stateDir, 0)
	if err != nil {
		return err
	}
	defer all.Close()
	return do()
}

func newClaim(name string) (*claim, error) {
	c := &claim{prefix: fmt.Sprintf("hopsight-%s-%s.", name, strings.ToLower(rand.Text()[:5]))}
	dir := filepath.Join(stateDir, name)
	return c, exclusively(func() (err error) {
		if err = os.Mkdir(dir, 0o700); errors.Is(err, os.ErrExist) {
			return fmt.Errorf("a lab called %s is up already: end it with hopsight lab down --name %[1]s, or give this one another --name", name)
		} else if err != nil {
			return err
		}
		if c.dir, err = lock(dir, 0); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, prefixFile), []byte(c.prefix), 0o600)
	})
}

// release removes all that the lab made.
func (c *claim) release() error {
	if c == nil || c.dir == nil {
		return nil
	}
	defer c.dir.Close()
	return remove(c.dir.Name())
}

// remove deletes a lab's namespaces, which takes their devices, routes and programs too.
func remove(dir string) error {
	prefix, _ := os.ReadFile(filepath.Join(dir, prefixFile))
	if strings.HasPrefix(string(prefix), "hopsight-") && strings.HasSuffix(string(prefix), ".") {
		entries, _ := os.ReadDir(namespace.Dir)
		for _, entry := range entries {
			if path := filepath.Join(namespace.Dir, entry.Name()); strings.HasPrefix(entry.Name(), string(prefix)) {
				_ = unix.Unmount(path, unix.MNT_DETACH) // a crash may have come before the mount
				if err := os.Remove(path); err != nil {
					return err
				}
			}
		}
	}
	return os.RemoveAll(dir)
}

// Sweep removes what crashed labs left, and returns their names and those of the labs that are up.
func Sweep() (swept, up []string, err error) {
	if err := Usable(); err != nil {
		return nil, nil, err
	}
	err = exclusively(func() error {
		entries, err := os.ReadDir(stateDir)
		for _, entry := range entries {
			dir, errLock := lock(filepath.Join(stateDir, entry.Name()), unix.LOCK_NB)
			if errors.Is(errLock, unix.EWOULDBLOCK) {
				up = append(up, entry.Name())
			} else if errLock == nil {
				swept, err = append(swept, entry.Name()), errors.Join(err, remove(dir.Name()), dir.Close())
			}
		}
		return err
	})
	return swept, up, err
}
