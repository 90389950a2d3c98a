package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func TestExampleConfigLoads(t *testing.T) {
	shipped := read(t, "hopsight.yaml")
	cfg, err := config.Parse("as shipped", shipped)
	check(t, err)
	if len(cfg.Agent.Nodes)+len(cfg.Objectives) > 0 {
		t.Error("as shipped, it should suppose nothing about the network")
	}
	cfg, err = config.Parse("with its examples", regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAll(shipped, []byte("$1")))
	check(t, err)
	if len(cfg.Agent.Nodes) != 1 || len(cfg.Objectives) != 1 || len(cfg.Serve.Allow) != 1 {
		t.Errorf("its examples gave %+v", cfg)
	}
}

func TestDebianVersions(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.0":                               "1.2.0",
		"1.2.0-rc.1":                          "1.2.0~rc.1",
		"1.2.1-0.20260105021407-71e47ce01234": "1.2.1~0.20260105021407.71e47ce01234",
		"1.2.0+dirty":                         "1.2.0+dirty",
	} {
		if got := debianVersion(version); got != want {
			t.Errorf("%s gave %s, want %s", version, got, want)
		}
	}
}

func TestWindowsGetsAZipFile(t *testing.T) {
	b := &build{system: "windows", arch: "amd64", version: "1.2.0", program: []byte("MZ"), time: time.Unix(1767579247, 0)}
	packed, err := archive(b, contents{})
	check(t, err)
	files, err := zip.NewReader(bytes.NewReader(packed.data), int64(len(packed.data)))
	check(t, err)
	program, err := fs.ReadFile(files, "hopsight_1.2.0_windows_amd64/hopsight.exe")
	if err != nil || string(program) != "MZ" || packed.name != "hopsight_1.2.0_windows_amd64.zip" {
		t.Errorf("%s holds %q: %v", packed.name, program, err)
	}
}

func TestMistakesAreFoundBeforeCompiling(t *testing.T) {
	t.Setenv("PATH", "")
	for target, want := range map[string]string{"linux/mips": "not one of", "linux/arm64": "-deb=false", "darwin/arm64": "top of the checkout"} {
		if err := release(t.TempDir(), []string{target}, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", target, err, want)
		}
	}
}
