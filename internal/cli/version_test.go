package cli

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	const hash = "71e47ce0123456789abcdef0123456789abcdef0"
	for _, c := range []struct{ version, revision, want string }{
		{"v1.2.0", hash, ", commit " + hash},
		{"v0.0.0-20260105021407-71e47ce01234+dirty", hash, ", commit " + hash},
		{"v0.0.0-20260105021407-71e47ce01234", "", ", commit 71e47ce01234"},
		{"v1.2.1-0.20260105021407-71e47ce01234", "", ", commit 71e47ce01234"},
		{"v1.2.0", "", ""},
		{"(devel)", "", ", commit not recorded (build in a git checkout with -buildvcs=true)"},
	} {
		info := &debug.BuildInfo{GoVersion: "go1.26.8", Main: debug.Module{Version: c.version}}
		if c.revision != "" {
			info.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: c.revision}}
		}
		if got, want := describeBuild(info), c.version+c.want+", go1.26.8"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
