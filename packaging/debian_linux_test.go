package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// A machine is a root of the test's own, for dpkg to install into.
type machine struct{ root string }

func newMachine(t *testing.T) machine {
	// The services' users must reach it, which in t.TempDir they cannot.
	root, err := os.MkdirTemp("/tmp", "hopsight-root")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(root)) })
	m := machine{root}
	check(t, os.Chmod(m.root, 0o755))
	check(t, os.MkdirAll(m.root+"/var/lib/dpkg/updates", 0o755))
	check(t, os.WriteFile(m.root+"/var/lib/dpkg/status", nil, 0o644))
	return m
}

// dpkg runs the package's scripts with the real machine's tools, and $DPKG_ROOT set.
func (m machine) dpkg(t *testing.T, args ...string) string {
	t.Helper()
	// Images for containers tell dpkg to leave documentation out.
	return run(t, m.root, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}, "dpkg", append([]string{
		"--root=" + m.root, "--log=" + m.root + "/dpkg.log", "--force-script-chrootless", "--force-depends", "--path-include=*",
	}, args...)...)
}

func (m machine) has(path string) bool {
	_, err := os.Lstat(m.root + path)
	return err == nil
}

func testPackage(t *testing.T, deb, commit string) {
	testenv.Program(t, "systemd-sysusers")
	m := newMachine(t)
	m.dpkg(t, "--install", deb)
	if changed := m.dpkg(t, "--verify", "hopsight"); changed != "" {
		t.Errorf("files differ from their checksums:\n%s", changed)
	}
	useInstalled(t, m.root+"/usr/bin/hopsight", commit)

	for path, want := range map[string]string{
		"/usr/share/bash-completion/completions/hopsight":    "bash completion V2 for hopsight",
		"/usr/share/zsh/vendor-completions/_hopsight":        "#compdef hopsight",
		"/usr/share/fish/vendor_completions.d/hopsight.fish": "complete -c hopsight",
		"/usr/share/doc/hopsight/copyright":                  "Apache-2.0",
		"/usr/share/doc/hopsight/NOTICES.txt":                "== modernc.org/sqlite v",
	} {
		if !strings.Contains(string(read(t, m.root+path)), want) {
			t.Errorf("%s lacks %q", path, want)
		}
	}
	t.Run("systemd accepts the units", func(t *testing.T) { testUnits(t, m) })
	t.Run("the units grant enough", func(t *testing.T) { testCapabilitiesSuffice(t, m) })
	t.Run("the units grant no more", func(t *testing.T) { testCapabilitiesAreNeeded(t, m) })

	const config, history, mine = "/etc/hopsight/hopsight.yaml", "/var/lib/hopsight/kept", "serve: {keep: 7d}\n"
	check(t, os.WriteFile(m.root+config, []byte(mine), 0o644))
	check(t, os.MkdirAll(m.root+history, 0o755))
	m.dpkg(t, "--install", deb)
	m.dpkg(t, "--remove", "hopsight")
	if m.has("/usr/bin/hopsight") || string(read(t, m.root+config)) != mine {
		t.Error("an upgrade and a removal should take the program, and leave the user's config")
	}
	m.dpkg(t, "--purge", "hopsight")
	if m.has(config) || !m.has(history) {
		t.Error("a purge should take the config, and leave the history")
	}
}

func testUnits(t *testing.T, m machine) {
	// The limits are in tenths of systemd's exposure level, with room for its versions to weigh differently.
	for name, limit := range map[string]string{"hopsight.service": "25", "hopsight-agent.service": "35"} {
		path := filepath.Join(t.TempDir(), name)
		unit := string(read(t, m.root+"/lib/systemd/system/"+name))
		check(t, os.WriteFile(path, []byte(strings.ReplaceAll(unit, "=/usr/bin/", "="+m.root+"/usr/bin/")), 0o644))
		// It exits 0 for a key or value that it would ignore, and also speaks of the machine's own units.
		if said := run(t, m.root, nil, "systemd-analyze", "verify", "--man=false", path); strings.Contains(said, name) {
			t.Error(said)
		}
		run(t, m.root, nil, "systemd-analyze", "security", "--offline=true", "--threshold="+limit, path)
	}
}
