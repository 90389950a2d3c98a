package intsight

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/textfile"
)

const networkFile = "network.json"

// IsLogs reports whether a path is for [OpenLogs]: a folder, or a network.json.
func IsLogs(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.IsDir() || strings.EqualFold(info.Name(), networkFile))
}

// child returns the entry of dir with the given name in any letter case, or "".
func child(dir, name string) string {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has none
	for _, e := range entries {
		if strings.EqualFold(e.Name(), name) {
			return filepath.Join(dir, e.Name())
		}
	}
	return ""
}

var logName = regexp.MustCompile(`^s(\d{1,4})-reports\.(csv|txt)$`)

// findFiles returns network.json and each switch's log. Path is the run's
// folder, its logs folder, or network.json.
func findFiles(path string) (description string, logs map[int]string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", nil, textfile.PathError(path, err)
	}
	dir := path
	if !info.IsDir() {
		dir = filepath.Dir(path)
	}
	if logs, err = listLogs(dir); err != nil {
		return "", nil, err
	}
	if sub := child(dir, "logs"); len(logs) == 0 && sub != "" {
		if logs, err = listLogs(sub); err != nil {
			return "", nil, err
		}
	}
	if description = child(dir, networkFile); description == "" && len(logs) > 0 {
		description = child(filepath.Join(dir, ".."), networkFile)
	}
	switch {
	case description == "" && len(logs) == 0:
		err = fmt.Errorf("%s: a folder with no IntSight logs (network.json and logs/sN-reports.csv): to read captures, name the files", path)
	case description == "":
		err = fmt.Errorf("%s: has IntSight logs but no network.json, which gives their flows and paths", path)
	case len(logs) == 0:
		err = fmt.Errorf("%s: has network.json but no logs/sN-reports.csv or .txt", path)
	}
	return description, logs, err
}

// listLogs takes one log for each switch, since both kinds hold the same reports.
func listLogs(dir string) (map[int]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, textfile.PathError(dir, err)
	}
	logs := map[int]string{}
	for _, e := range entries {
		if m := logName.FindStringSubmatch(strings.ToLower(e.Name())); m != nil {
			if number, _ := strconv.Atoi(m[1]); m[2] == "csv" || logs[number] == "" {
				logs[number] = filepath.Join(dir, e.Name())
			}
		}
	}
	return logs, nil
}
