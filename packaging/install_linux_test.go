package main

import (
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// run returns all that a program which succeeds prints.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir = dir
	// Git's own variables, as in a hook, would lead it back to the real checkout.
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// An origin is a new repository of the checkout's files as they stand. The
// checkout's own may be shallow, another user's, behind its files, or absent.
type origin struct {
	dir, commit string
	env         []string
}

func newOrigin(t *testing.T) origin {
	o, top := origin{dir: t.TempDir()}, testenv.Checkout(t, ".")
	check(t, fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (entry.Name()[0] == '.' || slices.Contains([]string{"dist", "node_modules", "testdata"}, entry.Name())):
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(filepath.Join(o.dir, name), 0o755)
		case !entry.Type().IsRegular() || name == ".git" || name == "hopsight":
			return nil
		}
		return os.WriteFile(filepath.Join(o.dir, name), read(t, filepath.Join(top, name)), 0o644)
	}))
	settings := filepath.Join(t.TempDir(), "gitconfig")
	o.env = []string{"GIT_CONFIG_GLOBAL=" + settings, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw"}
	download := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "mod", "download")
	download.Dir = o.dir
	if out, err := download.CombinedOutput(); err != nil {
		testenv.Missing(t, "needs every module, from the network or the cache: %v\n%s", err, out)
	}
	for _, args := range [][]string{
		{"config", "--file", settings, "user.name", "hopsight tests"},
		{"config", "--file", settings, "user.email", "tests@hopsight.example"},
		{"config", "--file", settings, "url.file://" + o.dir + ".insteadOf", "https://github.com/hopsight/hopsight"},
		{"init", "-q"}, {"checkout", "-q", "-b", "main"}, {"add", "."}, {"commit", "-q", "-m", "Copy the checkout"},
	} {
		run(t, o.dir, o.env, "git", args...)
	}
	o.commit = run(t, o.dir, o.env, "git", "rev-parse", "HEAD")
	return o
}

// release builds for this machine alone, since every other target would compile all the dependencies anew.
func (o origin) release(t *testing.T, checkout string, env ...string) (dist string) {
	deb := "-deb=true"
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		deb = "-deb=false"
	}
	run(t, checkout, slices.Concat(o.env, env), "go", "run", "./packaging", "-targets", "linux/"+runtime.GOARCH, deb)
	return filepath.Join(checkout, "dist")
}

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(pattern...))
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %q, want one file: %v", filepath.Join(pattern...), found, err)
	}
	return found[0]
}

// useInstalled does what a new user does first, away from any checkout.
func useInstalled(t *testing.T, program, commit string) {
	t.Helper()
	if got := run(t, t.TempDir(), nil, program, "--version"); !strings.Contains(got, "commit "+commit) || strings.Contains(got, "dirty") {
		t.Errorf("--version says %q, want commit %s", got, commit)
	}
	if got := run(t, t.TempDir(), []string{"PATH="}, program, "demo"); !strings.Contains(got, "INCIDENT 1") {
		t.Errorf("the demo found no incident:\n%s", got)
	}
}

func TestInstalling(t *testing.T) {
	if !slices.Contains(supported, "linux/"+runtime.GOARCH) {
		t.Skip("there is no release for", runtime.GOARCH)
	}
	testenv.Program(t, "git")
	o := newOrigin(t)
	dist := o.release(t, o.dir)

	t.Run("another builder gets the same bytes", func(t *testing.T) {
		defer syscall.Umask(syscall.Umask(0o077))
		clone := t.TempDir()
		run(t, clone, o.env, "git", "clone", "-q", "--depth=1", "file://"+o.dir, ".")
		run(t, clone, o.env, "git", "checkout", "-q", "--detach")
		first, second := read(t, dist+"/SHA256SUMS"), read(t, o.release(t, clone, "TZ=Asia/Tokyo")+"/SHA256SUMS")
		if string(first) != string(second) {
			t.Errorf("got\n%sand then\n%s", first, second)
		}
	})

	t.Run("from the archive", func(t *testing.T) {
		dir := t.TempDir()
		testenv.Program(t, "gzip")
		run(t, dist, nil, "sha256sum", "--check", "--strict", "SHA256SUMS")
		run(t, dir, nil, "tar", "-xzf", only(t, dist, "*.tar.gz"))
		for _, name := range []string{"LICENSE", "NOTICES.txt", "docs/install.md", "man/hopsight-serve.1", "systemd/hopsight.service"} {
			if len(read(t, only(t, dir, "*", name))) == 0 {
				t.Errorf("%s is empty", name)
			}
		}
		program := only(t, dir, "*", "hopsight")
		linked, err := elf.Open(program)
		check(t, err)
		defer linked.Close()
		if slices.ContainsFunc(linked.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the program is not static")
		}
		useInstalled(t, program, o.commit)
	})

	t.Run("from the package", func(t *testing.T) {
		testenv.Root(t)
		testenv.Program(t, "dpkg-deb")
		testPackage(t, only(t, dist, "*.deb"), o.commit)
	})

	t.Run("with go install in a checkout", func(t *testing.T) {
		bin := t.TempDir()
		run(t, o.dir, append(slices.Clone(o.env), "GOBIN="+bin), "go", "install", "./cmd/hopsight")
		if got := run(t, bin, nil, bin+"/hopsight", "--version"); !strings.Contains(got, "commit "+o.commit) {
			t.Errorf("--version says %q, want commit %s", got, o.commit)
		}
	})

	t.Run("with go install from a git URL", func(t *testing.T) {
		// A module cache of its own keeps this commit out of the user's, which serves as the proxy for all else.
		bin, downloaded := t.TempDir(), run(t, o.dir, nil, "go", "env", "GOMODCACHE")
		env := append(slices.Clone(o.env), "GOBIN="+bin, "GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+downloaded+"/cache/download",
			"GOPRIVATE=github.com/hopsight", "GONOPROXY=github.com/hopsight", "GOSUMDB=off", "GOTOOLCHAIN=local")
		// The Go on the PATH may be an older one that fetched this toolchain.
		goCommand := filepath.Join(run(t, o.dir, nil, "go", "env", "GOROOT"), "bin", "go")
		run(t, bin, env, goCommand, "install", "github.com/hopsight/hopsight/cmd/hopsight@main")
		useInstalled(t, bin+"/hopsight", o.commit[:12])
	})
}
