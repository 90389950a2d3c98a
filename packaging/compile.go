package main

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A build is the program for one system, and what Go recorded in it.
type build struct {
	system, arch    string
	program         []byte
	version, commit string
	// time is the commit's, and stands for the time of every file.
	time time.Time
}

// env pins the settings by which two people's builds could differ. An empty
// value would not do, since Go then takes the one from "go env -w".
func (b *build) env() []string {
	return []string{
		"GOOS=" + b.system, "GOARCH=" + b.arch, "CGO_ENABLED=0", "GOFLAGS=-trimpath",
		"GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOWORK=off",
	}
}

func compile(target string) (*build, error) {
	b := &build{}
	b.system, b.arch, _ = strings.Cut(target, "/")
	dir, err := os.MkdirTemp("", "hopsight-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "hopsight")
	if _, err := output(b.env(), "go", "build", "-buildvcs=true", "-ldflags=-s -w", "-o", path, "./cmd/hopsight"); err != nil {
		return nil, err
	}
	if b.program, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(b.program))
	if err != nil {
		return nil, err
	}
	recorded := map[string]string{}
	for _, setting := range info.Settings {
		recorded[setting.Key] = setting.Value
	}
	b.version, b.commit = strings.TrimPrefix(info.Main.Version, "v"), recorded["vcs.revision"]
	if b.commit == "" || b.version == "(devel)" {
		return nil, errors.New("no commit was recorded in the program: build in a plain clone, not a linked work tree")
	}
	b.time, err = time.Parse(time.RFC3339, recorded["vcs.time"])
	return b, err
}
