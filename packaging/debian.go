package main

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// debianVersion makes a pre-release, which a commit between tags also is, sort before its release.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(version, "-", "~", 1), "-", ".")
}

func debianPackage(b *build, c contents) (file, error) {
	maintainer, err := output(nil, "git", "log", "-1", "--no-show-signature", "--format=%cn <%ce>")
	if err != nil {
		return file{}, err
	}
	dir, err := os.MkdirTemp("", "hopsight-deb")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(dir)
	files, root := installed(b, c, maintainer), filepath.Join(dir, "root")
	if err := stage(root, append(files, control(b, c, maintainer, files)...), b.time); err != nil {
		return file{}, err
	}
	// Every dpkg reads gzip, and it takes a fraction of xz's time.
	name := fmt.Sprintf("hopsight_%s_%s.deb", debianVersion(b.version), b.arch)
	env := []string{fmt.Sprint("SOURCE_DATE_EPOCH=", b.time.Unix())}
	if _, err := output(env, "dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, filepath.Join(dir, name)); err != nil {
		return file{}, err
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	return file{name: name, data: data}, err
}

// installed lists what the package puts on a machine.
func installed(b *build, c contents, maintainer string) []file {
	changelog := fmt.Appendf(nil, "hopsight (%s) unstable; urgency=medium\n\n  * Built from commit %s.\n\n -- %s  %s\n",
		debianVersion(b.version), b.commit, maintainer, b.time.Format(time.RFC1123Z))
	files := append(under("usr/share/doc/hopsight", c.manual...), []file{
		{name: "etc/hopsight/hopsight.yaml", data: c.setup["hopsight.yaml"]},
		{name: "lib/systemd/system/hopsight.service", data: c.setup["hopsight.service"]},
		{name: "lib/systemd/system/hopsight-agent.service", data: c.setup["hopsight-agent.service"]},
		{name: "usr/bin/hopsight", data: b.program, executable: true},
		{name: "usr/lib/sysusers.d/hopsight.conf", data: c.setup["hopsight.sysusers"]},
		{name: "usr/share/bash-completion/completions/hopsight", data: c.bash},
		{name: "usr/share/fish/vendor_completions.d/hopsight.fish", data: c.fish},
		{name: "usr/share/zsh/vendor-completions/_hopsight", data: c.zsh},
		{name: "usr/share/doc/hopsight/NOTICES.txt", data: c.notices},
		{name: "usr/share/doc/hopsight/changelog.gz", data: gzipped(changelog)},
		{name: "usr/share/doc/hopsight/copyright", data: c.setup["copyright"]},
		{name: "usr/share/lintian/overrides/hopsight", data: c.setup["lintian-overrides"]},
	}...)
	for _, page := range c.manPages {
		files = append(files, file{name: "usr/share/man/man1/" + page.name + ".gz", data: gzipped(page.data)})
	}
	return files
}

// control lists the files that tell dpkg about the installed ones.
func control(b *build, c contents, maintainer string, installed []file) []file {
	var sums, configs []byte
	kilobytes := 0
	for _, f := range installed {
		kilobytes += (len(f.data) + 1023) / 1024
		if strings.HasPrefix(f.name, "etc/") {
			configs = fmt.Appendf(configs, "/%s\n", f.name)
		} else {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.name)
		}
	}
	fields := fmt.Appendf(nil, "Package: hopsight\nVersion: %s\nArchitecture: %s\nMaintainer: %s\nInstalled-Size: %d\n%s",
		debianVersion(b.version), b.arch, maintainer, kilobytes, c.setup["control"])
	files := []file{{name: "control", data: fields}, {name: "conffiles", data: configs}, {name: "md5sums", data: sums}}
	for _, script := range []string{"postinst", "prerm", "postrm"} {
		files = append(files, file{name: script, data: c.setup[script], executable: true})
	}
	return under("DEBIAN", files...)
}

// stage writes the files with modes and times that owe nothing to the umask or the clock.
func stage(root string, files []file, at time.Time) error {
	for _, f := range files {
		path := filepath.Join(root, f.name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, f.data, 0o600), os.Chmod(path, f.mode())); err != nil {
			return err
		}
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o755)
		}
		return errors.Join(err, os.Chtimes(path, at, at))
	})
}
