// Package bmv2 works with the P4 project's compiler and its software switch,
// psa_switch. Both come from the user's PATH.
package bmv2

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hopsight/hopsight/p4"
)

// The programs' names.
const (
	Compiler = "p4c-bm2-psa"
	Switch   = "psa_switch"
)

// Installed says which of the two programs is not on the PATH.
func Installed() error {
	var missing []string
	for _, name := range []string{Compiler, Switch} {
		if _, err := exec.LookPath(name); err != nil {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return fmt.Errorf("P4 switches need p4c and bmv2, and the PATH has no %s", strings.Join(missing, " or "))
	}
	return nil
}

// WriteSources writes the P4 program into dir. It replaces no file that differs.
func WriteSources(dir string) error {
	return fs.WalkDir(p4.Sources, ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.MkdirAll(path, 0o777)
		}
		text, err := p4.Sources.ReadFile(name)
		if err != nil {
			return err
		}
		if old, err := os.ReadFile(path); err == nil && string(old) != string(text) {
			return fmt.Errorf("%s is there already, and differs: move it away, or choose another folder", path)
		}
		return os.WriteFile(path, text, 0o666)
	})
}

// Compile compiles a program, and returns the path of the result, which is
// beside it, and the compiler's warnings.
func Compile(ctx context.Context, source string, flags ...string) (compiled, warnings string, err error) {
	compiled = strings.TrimSuffix(source, ".p4") + ".json"
	said, err := exec.CommandContext(ctx, Compiler, append(flags, "-o", compiled, source)...).CombinedOutput()
	if ctx.Err() != nil {
		return "", "", ctx.Err()
	} else if err != nil {
		return "", "", fmt.Errorf("%s %s: %w: %s", Compiler, source, err, lastWords(said))
	}
	return compiled, string(said), nil
}

// Build returns the path of our own program, compiled, and the compiler's
// warnings. Compiling takes a while, so a result with no warnings is kept in
// the user's cache. Other work is done in dir.
func Build(ctx context.Context, dir string) (compiled, warnings string, err error) {
	if err := Installed(); err != nil {
		return "", "", err
	}
	cached := cachePath()
	if _, err := os.Stat(cached); err == nil {
		return cached, "", nil
	}
	if err := WriteSources(dir); err != nil {
		return "", "", err
	}
	compiled, warnings, err = Compile(ctx, filepath.Join(dir, p4.Main))
	if err == nil && warnings == "" && cached != "" {
		keep(compiled, cached)
	}
	return compiled, warnings, err
}

// cachePath is where this compiler's result for these sources belongs, or is empty.
func cachePath() string {
	cache, errCache := os.UserCacheDir()
	path, _ := exec.LookPath(Compiler)
	compiler, errCompiler := os.Stat(path)
	if errCache != nil || errCompiler != nil {
		return ""
	}
	sum := sha256.New()
	fmt.Fprintln(sum, compiler.Size(), compiler.ModTime().UnixNano())
	_ = fs.WalkDir(p4.Sources, ".", func(name string, _ fs.DirEntry, _ error) error {
		text, _ := p4.Sources.ReadFile(name) // a folder has none
		fmt.Fprintf(sum, "%s %d %s", name, len(text), text)
		return nil
	})
	return filepath.Join(cache, "hopsight", "p4", fmt.Sprintf("%x.json", sum.Sum(nil)[:12]))
}

// keep makes a result the only one in the cache. If it fails, the next run compiles again.
func keep(compiled, cached string) {
	dir, partial := filepath.Dir(cached), fmt.Sprint(cached, ".", os.Getpid())
	older, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	text, err := os.ReadFile(compiled)
	if err != nil || os.MkdirAll(dir, 0o755) != nil || os.WriteFile(partial, text, 0o644) != nil || os.Rename(partial, cached) != nil {
		_ = os.Remove(partial)
		return
	}
	for _, path := range older {
		if path != cached {
			_ = os.Remove(path)
		}
	}
}

// lastWords is the end of what a program printed, which is where it says why it failed.
func lastWords(said []byte) string {
	return strings.TrimSpace(string(said[max(len(said)-2000, 0):]))
}
