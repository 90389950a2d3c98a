package bench

import (
	"fmt"
	"os"
	"runtime/pprof"
)

// ProfileVariable names a file for a child's CPU profile.
const ProfileVariable = "HOPSIGHT_BENCH_PROFILE"

func profile() (finish func()) {
	path := os.Getenv(ProfileVariable)
	if path == "" {
		return func() {}
	}
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profile:", err)
		return func() {}
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close()
	}
}
