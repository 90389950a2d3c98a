package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"
)

// Other commands reach a lab by a socket in its folder: one request, one
// reply, and then silence until the lab has gone.

const maxRequest = 64 << 10

type request struct {
	// Fault is begun, in the words of a scenario file.
	Fault string `json:"fault,omitempty"`
	Clear bool   `json:"clear,omitempty"`
	Down  bool   `json:"down,omitempty"`
}

type reply struct {
	Status
	Error string `json:"error,omitempty"`
}

func (l *Lab) listen() (err error) {
	if l.control, err = net.Listen("unix", filepath.Join(stateDir, l.options.Name, controlFile)); err != nil {
		return err
	}
	go func() {
		for {
			conn, err := l.control.Accept()
			if err != nil {
				return
			}
			go l.answer(conn)
		}
	}()
	return nil
}

func (l *Lab) answer(conn net.Conn) {
	defer conn.Close()
	var r request
	if json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&r) != nil {
		return
	}
	if json.NewEncoder(conn).Encode(l.obey(r)) != nil {
		return
	}
	left := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(left)
	}()
	select {
	case <-left:
	case <-l.gone:
	}
}

func (l *Lab) obey(r request) (out reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	switch {
	case r.Down:
		l.takeDown()
		return out
	case l.down.Err() != nil:
		return reply{Error: "the lab is going down"}
	case r.Clear:
		for _, f := range l.faults.list() {
			err = errors.Join(err, l.faults.end(f))
		}
	case r.Fault != "":
		err = l.inject(r.Fault)
	}
	if err != nil {
		out.Error = err.Error()
	}
	out.Status = l.Status()
	return out
}

// inject begins a fault now. Its end, if it has one, counts from now.
func (l *Lab) inject(text string) error {
	f, err := l.options.Scenario.ParseFault(text)
	if err != nil {
		return err
	}
	if f.Start != 0 {
		return errors.New(`a fault that is given to a running lab begins at once, so it has no "start"`)
	}
	if err := l.faults.begin(&f); err != nil {
		return err
	}
	l.timers.Go(func() {
		select {
		case <-l.down.Done():
		case <-time.After(f.End):
			if err := l.faults.end(&f); err != nil {
				l.options.Warn(err.Error())
			}
		}
	})
	return nil
}

// ask returns the connection too, which ends when the lab does.
func ask(name string, r request) (Status, net.Conn, error) {
	const patience = 30 * time.Second
	if err := checkName(name); err != nil {
		return Status{}, nil, err
	}
	conn, err := net.Dial("unix", filepath.Join(stateDir, name, controlFile))
	if err != nil {
		return Status{}, nil, fmt.Errorf("the lab %s is still starting, or has just gone", name)
	}
	var answer reply
	_ = conn.SetDeadline(time.Now().Add(patience))
	if err = json.NewEncoder(conn).Encode(r); err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		err = fmt.Errorf("the lab %s does not answer: %w", name, err)
	} else if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		return Status{}, nil, errors.Join(err, conn.Close())
	}
	return answer.Status, conn, nil
}
