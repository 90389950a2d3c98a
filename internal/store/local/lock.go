package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ErrInUse says that another process has the folder open.
var ErrInUse = errors.New("another hopsight is using it")

// Lock keeps other processes out of a folder, which it makes, until the file is closed.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return nil, withoutPath(err)
	}
	return lockFolder(filepath.Join(dir, "lock"))
}

// lockFolder takes a lock that the system lets go of when the file is closed
// or the process dies, so that a crash never leaves one behind.
func lockFolder(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, withoutPath(err)
	}
	if err := lockFile(file); err != nil {
		_ = file.Close()
		text, _ := os.ReadFile(path)
		if pid, bad := strconv.Atoi(strings.TrimSpace(string(text))); bad == nil && errors.Is(err, ErrInUse) {
			return nil, fmt.Errorf("%w (process %d)", err, pid)
		}
		return nil, err
	}
	// The id is only for the message above, so a full disk may leave it out.
	_, _ = fmt.Fprintf(file, "%-10d\n", os.Getpid())
	return file, nil
}
