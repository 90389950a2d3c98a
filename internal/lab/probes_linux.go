package lab

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/hopsight/hopsight/internal/config"
)

const (
	keyFile = "probe.key"
	// debugBit is the one that the lab's probes carry.
	debugBit = 1
)

// allowProbes has the agents accept probes and marks under a key of this lab's
// own. The key and a config for hopsight probe go in the lab's folder, and with it.
func (l *Lab) allowProbes() error {
	dir, c := l.claim.dir.Name(), l.config
	c.Mirrors.DebugBit = debugBit
	c.Probes = config.Probes{
		Accept: []config.Acceptance{config.AcceptProbes, config.AcceptMarks}, KeyFile: filepath.Join(dir, keyFile), Rate: config.MaxProbeRate,
	}
	if err := os.WriteFile(c.Probes.KeyFile, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		return err
	}
	text, err := c.YAML()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ConfigFile), text, 0o600)
}
