package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// MaxProbeRate is the most probes a second that a command sends or an agent takes.
const MaxProbeRate = 1000

// Acceptance is something that agents do when they are asked.
type Acceptance string

// What agents may accept.
const (
	AcceptProbes Acceptance = "probes"
	AcceptMarks  Acceptance = "marks"
)

// Probes is the "probes" section: whether agents take orders, and how those
// are signed. A zero field takes its default from [Probes.WithDefaults].
type Probes struct {
	// Accept is empty unless agents are to listen for orders.
	Accept  []Acceptance
	KeyFile string
	Port    uint16
	// Rate bounds one agent's orders, per second.
	Rate uint16
}

// WithDefaults returns the section with a value in every field that has a default.
func (p Probes) WithDefaults() Probes {
	p.Port, p.Rate = cmp.Or(p.Port, 18521), cmp.Or(p.Rate, 500)
	return p
}

// Accepts reports whether agents are to do a thing.
func (p *Probes) Accepts(what Acceptance) bool { return slices.Contains(p.Accept, what) }

// Secret reads the key file. No error quotes it.
func (p *Probes) Secret() ([]byte, error) {
	const least, most, others = 32, 1024, 0o006
	if p.KeyFile == "" {
		return nil, errors.New(`orders to agents are signed, and the config has no "key_file" under "probes"`)
	}
	file, err := os.Open(p.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("reading the probe key: %w", err)
	}
	defer func() { _ = file.Close() }() // it was only read
	if info, err := file.Stat(); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&others != 0 {
		return nil, fmt.Errorf("%s: the probe key is open to every user: chmod 600 it", p.KeyFile)
	}
	secret, err := io.ReadAll(io.LimitReader(file, 2*most))
	if err != nil {
		return nil, fmt.Errorf("reading the probe key: %w", err)
	}
	if secret = bytes.TrimSpace(secret); len(secret) < least || len(secret) > most {
		return nil, fmt.Errorf("%s: a probe key has %d to %d bytes; make one with: openssl rand -hex 32", p.KeyFile, least, most)
	}
	return secret, nil
}

func (p *Probes) read(v strict.Value) error {
	err := v.Map(strict.Fields{
		"accept":   strict.Each(&p.Accept, func(v strict.Value, a *Acceptance) error { return strict.OneOf(a, AcceptProbes, AcceptMarks)(v) }),
		"key_file": strict.Text(&p.KeyFile),
		"port":     strict.Int(&p.Port, 1024, 65535),
		"rate":     strict.Int(&p.Rate, 1, MaxProbeRate),
	})
	if p.KeyFile != "" && !filepath.IsAbs(p.KeyFile) {
		p.KeyFile = filepath.Join(filepath.Dir(v.File()), p.KeyFile)
	}
	if err == nil && len(p.Accept) > 0 && p.KeyFile == "" {
		return v.Errorf(`agents accept only signed orders, so "accept" needs a "key_file"`)
	}
	return err
}

// probesText is a [Probes] in the shape of its file.
type probesText struct {
	Accept  []Acceptance `yaml:"accept,flow,omitempty"`
	KeyFile string       `yaml:"key_file,omitempty"`
	Port    uint16       `yaml:"port,omitempty"`
	Rate    uint16       `yaml:"rate,omitempty"`
}
