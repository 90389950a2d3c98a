package cli

import (
	"regexp"
	"runtime/debug"
)

// untagged matches the version that Go gives a commit with no tag, which ends in the start of its hash.
var untagged = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return describeBuild(info)
}

// describeBuild names the commit that the binary was built from, as far as Go recorded it.
func describeBuild(info *debug.BuildInfo) string {
	commit := ""
	if found := untagged.FindStringSubmatch(info.Main.Version); found != nil {
		commit = ", commit " + found[1]
	} else if info.Main.Version == "(devel)" {
		commit = ", commit not recorded (build in a git checkout with -buildvcs=true)"
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = ", commit " + setting.Value
		}
	}
	return info.Main.Version + commit + ", " + info.GoVersion
}
