//go:build !linux

package lab

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/hopsight/hopsight/internal/pipeline"
)

var errNotLinux = errors.New("a lab needs Linux, and root: try hopsight demo, which needs neither")

// Lab exists only on Linux.
type Lab struct{}

func Usable() error                                    { return errNotLinux }
func Start(context.Context, Options) (*Lab, error)     { return nil, errNotLinux }
func (*Lab) Status() Status                            { return Status{} }
func (*Lab) Play(context.Context, time.Duration) error { return errNotLinux }
func (*Lab) Close() (*pipeline.Result, error)          { return nil, errNotLinux }
func Sweep() (swept, up []string, err error)           { return nil, nil, errNotLinux }
func Look(string) (Status, error)                      { return Status{}, errNotLinux }
func Inject(string, string) (Status, error)            { return Status{}, errNotLinux }
func Clear(string) (Status, error)                     { return Status{}, errNotLinux }
func Down(string) error                                { return errNotLinux }
func Exec(string, string, *exec.Cmd) (int, error)      { return 0, errNotLinux }
func Detach(*exec.Cmd)                                 {}
