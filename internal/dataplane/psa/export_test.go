package psa

import (
	"io"
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
)

// StartOn starts an exporter that gives up on the switch sooner, on a port that the test supplies.
func StartOn(port io.ReadWriteCloser, o Options, patience time.Duration) (*Exporter, error) {
	return start(o, newLink(port, patience))
}

// Inspector reads a switch as the exporter does, and leaves the rest to the test.
type Inspector struct {
	registers
	Reports [][]byte
	Trials  []netip.Addr
	register.Listener
}

func Inspect(port io.ReadWriteCloser, n *Node, to register.Listener) (*Inspector, error) {
	in := &Inspector{registers: registers{link: newLink(port, time.Minute), node: n}, Listener: to}
	hello, err := in.link.begin(1)
	if err != nil {
		return nil, err
	}
	return in, in.check(hello)
}

// Drain delivers every letter that the switch has posted.
func (in *Inspector) Drain() error {
	for answers := in.ask(ask{kind: askNext}); answers != nil && answers[0].waiting > 0; {
		answers = in.ask(ask{kind: askNext})
	}
	in.link.flush(in)
	if why := in.link.whyRejected.Load(); why != nil {
		return *why
	}
	return in.err
}

func (in *Inspector) report(payload []byte)         { in.Reports = append(in.Reports, payload) }
func (in *Inspector) trial(_ []byte, to netip.Addr) { in.Trials = append(in.Trials, to) }

// Read delivers the letter in a frame.
func Read(b []byte, to register.Listener) error {
	var f frame
	if err := f.parse(b); err != nil {
		return err
	}
	return deliver(f.letter, f.now, &Inspector{Listener: to})
}
