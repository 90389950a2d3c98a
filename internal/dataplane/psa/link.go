package psa

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// An ask is sent again after askAgain, and given up after patience.
	askAgain = 250 * time.Millisecond
	patience = 5 * time.Second
	// maxLetters bounds the letters that wait for the exporter, in each of two places.
	maxLetters = 1 << 13
	// maxFetch is how many letters that have lost their clone are asked for at once.
	maxFetch = 32
)

var (
	errSilent    = errors.New("the switch does not answer")
	errRestarted = errors.New("the switch has restarted, or has another exporter")
)

// link is the exporter's end of the port that leads to the switch. Only close
// and the counters are for other goroutines.
type link struct {
	// port reads and writes one Ethernet frame at a time.
	port     io.ReadWriteCloser
	incoming chan *frame
	patience time.Duration

	session, lastID uint32
	// letters are those from the outbox that have yet to be delivered.
	letters []*frame
	// next is the number that the next of them should have, once numbered is set.
	next     uint32
	numbered bool
	waiting  uint16

	// The switch's clock is offset ahead of the time since began.
	began          time.Time
	offset, latest int64

	received, lost, rejected atomic.Uint64
	whyRejected              atomic.Pointer[error]
}

func newLink(port io.ReadWriteCloser, patience time.Duration) *link {
	l := &link{port: port, incoming: make(chan *frame, maxLetters), patience: patience, began: time.Now()}
	go l.read()
	return l
}

func (l *link) read() {
	defer close(l.incoming)
	for b := make([]byte, 1<<11); ; {
		n, err := l.port.Read(b)
		if err != nil {
			return
		}
		f := new(frame)
		if err := f.parse(slices.Clone(b[:n])); err != nil {
			l.reject(err)
			continue
		}
		select {
		case l.incoming <- f:
		default: // a letter's number shows its loss, and an ask is sent again
		}
	}
}

func (l *link) reject(err error) {
	l.rejected.Add(1)
	l.whyRejected.Store(&err)
}

// now is the switch's clock in ns. It never runs backwards within a session.
func (l *link) now() int64 {
	l.latest = max(l.latest, int64(time.Since(l.began))+l.offset)
	return l.latest
}

// begin starts a session, and returns the switch's answer to it.
func (l *link) begin(session uint32) (*frame, error) {
	l.session, l.letters, l.numbered, l.latest, l.offset = session, nil, false, 0, 0
	hello := ask{kind: askHello}
	be.PutUint32(hello.key.Src[12:], session)
	answers, err := l.ask(hello)
	if err != nil {
		return nil, err
	}
	return answers[0], nil
}

// ask sends the asks together, and returns their answers in the same order.
func (l *link) ask(asks ...ask) ([]*frame, error) {
	first, answers := l.lastID+1, make([]*frame, len(asks))
	l.lastID += uint32(len(asks))
	sent, again := time.Since(l.began), time.NewTimer(0)
	defer again.Stop()
	var errSend error
	// Counting tries, and not the time, forgives a pause of this process.
	for left, tries := len(asks), l.patience/askAgain; left > 0; {
		select {
		case <-again.C:
			if tries--; tries < 0 {
				return nil, l.silence(errSend)
			}
			for i := range asks {
				if asks[i].id = first + uint32(i); answers[i] == nil {
					_, errSend = l.port.Write(asks[i].appendFrame(nil))
				}
			}
			again.Reset(askAgain)
		case f, open := <-l.incoming:
			if !open {
				return nil, errSilent
			}
			l.take(f)
			if i := f.ask.id - first; f.answers && i < uint32(len(asks)) && answers[i] == nil && f.ask.kind == asks[i].kind {
				if f.session != l.session {
					return nil, errRestarted
				}
				// The switch read its clock between the ask and the answer.
				l.offset = min(max(l.offset, f.now-int64(time.Since(l.began))), f.now-int64(sent))
				answers[i] = f
				left--
			}
		}
	}
	return answers, nil
}

func (l *link) silence(errSend error) error {
	if errSend != nil {
		return fmt.Errorf("%w: %w", errSilent, errSend)
	} else if why := l.whyRejected.Load(); why != nil {
		return fmt.Errorf("%w, and a frame from it was rejected: %w", errSilent, *why)
	}
	return errSilent
}

// take keeps a frame's letter if that is from the outbox.
func (l *link) take(f *frame) {
	if f.session != l.session {
		return
	}
	// An answer has the next letter's number, so even the last letter's loss shows by the next heartbeat.
	if gap := int32(f.number - l.next); l.numbered && gap > 0 {
		l.lost.Add(uint64(gap))
	}
	if l.next, l.numbered, l.waiting = f.number, true, f.waiting; !f.posted {
		return
	}
	l.next++
	if len(l.letters) >= maxLetters {
		l.lost.Add(1)
		return
	}
	l.received.Add(1)
	l.letters, l.latest = append(l.letters, f), max(l.latest, f.now)
}

// fetch asks for the letters that still wait in the switch, without waiting for them.
func (l *link) fetch() {
	for range min(l.waiting, maxFetch) {
		_, _ = l.port.Write((&ask{kind: askNext}).appendFrame(nil)) // the next heartbeat shows any that are left
	}
	l.waiting = 0
}

// flush delivers the letters that have come.
func (l *link) flush(to recipient) {
	for range len(l.incoming) {
		l.take(<-l.incoming)
	}
	for _, f := range l.letters {
		if err := deliver(f.letter, f.now, to); err != nil {
			l.reject(err)
			l.lost.Add(1)
		}
	}
	clear(l.letters)
	l.letters = l.letters[:0]
}
