// Packaging builds a release of the checked-out commit: an archive for each
// system, a Debian package for each Linux one, and their checksums.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var supported = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

func main() {
	log.SetFlags(0)
	log.SetPrefix("packaging: ")
	out := flag.String("out", "dist", "write to the folder `DIR`")
	targets := flag.String("targets", strings.Join(supported, ","), "build for these `SYSTEMS`, with commas between")
	deb := flag.Bool("deb", true, "also make Debian packages, which takes dpkg-deb")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("%q is no flag: see -help", flag.Arg(0))
	}
	if err := release(*out, strings.Split(*targets, ","), *deb); err != nil {
		log.Fatal(err)
	}
}

// preflight finds what is wrong before minutes are spent on compiling.
func preflight(targets []string, deb bool) error {
	for _, target := range targets {
		if !slices.Contains(supported, target) {
			return fmt.Errorf("-targets: %q is not one of %s", target, strings.Join(supported, ", "))
		}
		if _, err := exec.LookPath("dpkg-deb"); err != nil && deb && strings.HasPrefix(target, "linux/") {
			return fmt.Errorf("%w: install dpkg, or give -deb=false", err)
		}
	}
	if _, err := os.Stat("cmd/hopsight"); err != nil {
		return fmt.Errorf("run this at the top of the checkout: %w", err)
	}
	if _, err := output(nil, "git", "rev-parse", "--verify", "HEAD"); err != nil {
		return fmt.Errorf("a release names its commit, so it needs a git checkout: %w", err)
	}
	return nil
}

func release(out string, targets []string, deb bool) error {
	if err := preflight(targets, deb); err != nil {
		return err
	}
	// Files are gathered elsewhere until all are made, as one in the checkout could mark the next build dirty.
	var made []file
	for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		log.Println("building for", target)
		files, err := releaseFor(target, deb)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		made = append(made, files...)
	}
	var sums []byte
	for _, f := range made {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.data), f.name)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	for _, f := range append(made, file{name: "SHA256SUMS", data: sums}) {
		path := filepath.Join(out, f.name)
		if err := os.WriteFile(path, f.data, 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}

func releaseFor(target string, deb bool) ([]file, error) {
	b, err := compile(target)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(b.version, "+dirty") {
		log.Println("warning: the checkout has uncommitted changes, so nobody can reproduce this build")
	}
	c, err := gather(b)
	if err != nil {
		return nil, err
	}
	packed, err := archive(b, c)
	if err != nil || !deb || b.system != "linux" {
		return []file{packed}, err
	}
	installer, err := debianPackage(b, c)
	return []file{packed, installer}, err
}

// output runs a program with more variables, and gives its complaint as the error.
func output(env []string, program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, args[0], err, strings.TrimSpace(complaint.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
