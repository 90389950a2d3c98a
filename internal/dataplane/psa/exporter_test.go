package psa_test

import (
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const oneSwitch = "nodes: [{id: 7, name: here, ports: {1: e1}}]\nagent: {nodes: [{node: here, edge: [e1]}]}"

// mock answers asks as an idle switch does. What real ones send is tested with psa_switch, and from testdata.
type mock struct {
	frames chan []byte
	closed chan struct{}

	mu sync.Mutex
	mockState
	session, taken uint32
	// outbox has letters that have lost their clones.
	outbox [][]byte
}

type mockState struct {
	silent           bool
	version, mode    byte
	node             uint32
	udpPort          uint16
	revision, record byte
	// These count packets of flows with no slot.
	uncounted, unmeasured uint64
}

func (m *mock) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *mock) Write(frame []byte) (int, error) {
	const hello, next, port = 1, 2, 3
	m.mu.Lock()
	defer m.mu.Unlock()
	ask, flags, number := slices.Clone(frame[ethernetLen:]), byte(2), m.taken
	var letter []byte
	switch ask[0] {
	case hello:
		if session := be.Uint32(ask[20:]); session != 0 {
			m.session = session
		}
		copy(ask[48:], be.AppendUint64(append(be.AppendUint32(be.AppendUint64(nil, m.uncounted), m.node), m.mode, m.revision), m.unmeasured))
	case port:
		letter = append([]byte{m.record}, make([]byte, 55)...)
	case next:
		if len(m.outbox) > 0 {
			letter, m.outbox, flags, m.taken = m.outbox[0], m.outbox[1:], 3, m.taken+1
		}
	}
	b := be.AppendUint16(append(slices.Clone(frame[:ethernetLen]), m.version, flags), uint16(len(letter)/4))
	b = be.AppendUint32(be.AppendUint64(be.AppendUint32(b, m.session), uint64(time.Now().UnixNano())), number)
	if b = be.AppendUint16(be.AppendUint16(b, uint16(len(m.outbox))), m.udpPort); !m.silent {
		m.frames <- slices.Concat(b, ask, letter)
	}
	return len(frame), nil
}

func (m *mock) Read(b []byte) (int, error) {
	select {
	case frame := <-m.frames:
		return copy(b, frame), nil
	case <-m.closed:
		return 0, io.EOF
	}
}

func (m *mock) Close() error {
	close(m.closed)
	return nil
}

// watcher keeps what an exporter sends and says.
type watcher struct {
	mu        sync.Mutex
	datagrams [][]byte
	warnings  []string
	// sentAtWarning is how many datagrams had been sent at each warning.
	sentAtWarning []int
}

func (w *watcher) options(node *psa.Node) psa.Options {
	return psa.Options{Node: node, Send: func(payload []byte) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.datagrams = append(w.datagrams, slices.Clone(payload))
	}, Warn: func(text string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.warnings, w.sentAtWarning = append(w.warnings, text), append(w.sentAtWarning, len(w.datagrams))
	}}
}

func (w *watcher) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return done()
	})
}

// status is the latest that was sent. It is for the function that await calls.
func (w *watcher) status() (s pathwise.Status) {
	for _, d := range w.datagrams {
		var report pathwise.Report
		err := report.Parse(d)
		for rec := (pathwise.Record{}); err == nil && report.Next(&rec); {
			if rec.Kind == pathwise.KindStatus {
				s = rec.Status
			}
		}
	}
	return s
}

// hears waits for a warning, and returns how many datagrams came before it.
func (w *watcher) hears(t *testing.T, text string) (sent int) {
	t.Helper()
	w.await(t, text, func() bool {
		i := slices.IndexFunc(w.warnings, func(said string) bool { return strings.Contains(said, text) })
		if i >= 0 {
			sent, w.warnings, w.sentAtWarning = w.sentAtWarning[i], w.warnings[i+1:], w.sentAtWarning[i+1:]
		}
		return i >= 0
	})
	return sent
}

func newMock(t *testing.T) (*mock, *psa.Node) {
	node, err := psa.NewNode(parse(t, oneSwitch), "")
	must(t, err)
	return &mock{frames: make(chan []byte, 1<<12), closed: make(chan struct{}), mockState: mockState{
		version: 1, mode: 1, node: 7, udpPort: pathwise.DefaultPort, revision: node.Settings.Revision, record: 7,
	}}, node
}

func TestTheExporterDoesNotStartOnTheWrongSwitch(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*mock){
		"does not answer":                   func(m *mock) { m.silent = true },
		"from version 2 of the P4 program":  func(m *mock) { m.version = 2 },
		"has no entries":                    func(m *mock) { m.mode = 0 },
		"not for the config's mode":         func(m *mock) { m.mode = 2 },
		"the entries of 8, and not of here": func(m *mock) { m.node = 8 },
		"-DHOPSIGHT_UDP_PORT=18520":         func(m *mock) { m.udpPort = 9 },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			m, node := newMock(t)
			change(m)
			if _, err := psa.StartOn(m, new(watcher).options(node), 3*time.Second); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestNothingIsReportedOfASwitchThatCannotBeRead(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*mock){
		"does not answer": func(m *mock) { m.silent = true },
		"has restarted":   func(m *mock) { m.session, m.mode = 0, 0 },
		"has no entries":  func(m *mock) { m.mode = 0 },
		"was rejected":    func(m *mock) { m.record = 99 },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			m, node := newMock(t)
			var w watcher
			e, err := psa.StartOn(m, w.options(node), 3*time.Second)
			must(t, err)
			defer e.Close()
			w.await(t, "a heartbeat", func() bool { return len(w.datagrams) > 0 })
			sound := m.mockState
			m.change(func() { change(m) })
			stopped := w.hears(t, want)
			m.change(func() { m.mockState = sound })
			if resumed := w.hears(t, "can be read again"); resumed != stopped {
				t.Errorf("%d datagrams were sent in between", resumed-stopped)
			}
			w.await(t, "a heartbeat again", func() bool { return len(w.datagrams) > stopped })
		})
	}
}

func TestLettersThatLoseTheirClonesAreFetched(t *testing.T) {
	t.Parallel()
	m, node := newMock(t)
	m.revision++
	var w watcher
	e, err := psa.StartOn(m, w.options(node), time.Minute)
	must(t, err)
	defer e.Close()
	w.hears(t, "other latency limits")
	const report = "these 36 bytes pass just as they are"
	post := func(n int) {
		for range n {
			m.outbox = append(m.outbox, []byte("\x08\x00\x00\x00"+report))
		}
	}
	arrived := func(want int) func() bool {
		return func() bool {
			return len(slices.DeleteFunc(slices.Clone(w.datagrams), func(d []byte) bool { return string(d) != report })) == want
		}
	}
	m.change(func() { post(100) })
	w.await(t, "the reports", arrived(100))
	m.change(func() { m.taken += 5; post(1) })
	w.await(t, "one more", arrived(101))
	if s := e.Stats(); s.Letters != 101 || s.LettersLost != 5 || s.Rejected != 0 {
		t.Errorf("the counters are %+v", s)
	}
	w.await(t, "word of the lost letters", func() bool { return w.status().Uncounted == 5 })
	// No later letter shows this one's loss.
	m.change(func() { m.taken++ })
	w.await(t, "word of the last letter", func() bool { return w.status().Uncounted == 6 })
	m.change(func() { m.outbox = append(m.outbox, []byte("\x63\x00\x00\x00")) })
	w.await(t, "word of a letter that cannot be read", func() bool { return w.status().Uncounted == 7 })
}

func TestFlowsWithNoSlotAreWarnedOf(t *testing.T) {
	t.Parallel()
	m, node := newMock(t)
	var w watcher
	e, err := psa.StartOn(m, w.options(node), time.Minute)
	must(t, err)
	defer e.Close()
	m.change(func() { m.unmeasured = 3 })
	w.hears(t, "no room for some flows as their source")
	m.change(func() { m.uncounted = 4 })
	w.hears(t, "no room for some flows as their sink")
	w.await(t, "word of both", func() bool { return w.status() == pathwise.Status{Uncounted: 4, Full: true} })
	if s := e.Stats(); s.TableFull != 3 || s.Uncounted != 4 || !strings.Contains(s.String(), "3 packets unmeasured") {
		t.Errorf("the counters are %+v", s)
	}
}
