package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^([a-z]+-)?(licen[cs]e|copying|notice)([-_][\w-]+)?(\.txt|\.md)?$`)

// notices gives the licences of all that is linked into the program, as most of them require.
func notices(b *build) ([]byte, error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
	modules, err := output(b.env(), "go", "list", "-buildvcs=false", "-deps", "-f", format, "./cmd/hopsight")
	if err != nil {
		return nil, err
	}
	text, err := goLicence()
	if err != nil {
		return nil, err
	}
	all := fmt.Appendf(nil, "The program links these libraries.\n\n== Go ==\n\n%s\n", text)
	for _, module := range slices.Compact(slices.Sorted(strings.SplitSeq(modules, "\n"))) {
		name, dir, _ := strings.Cut(module, "\t")
		if text, err = licences(dir); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all = fmt.Appendf(all, "== %s ==\n\n%s\n", name, text)
	}
	page, err := os.ReadFile("internal/page/bundle/NOTICES.txt")
	return append(all, page...), err
}

// goLicence reads the copy in x/sys, which is the same text: not every packaged Go keeps its own.
func goLicence() ([]byte, error) {
	dir, err := output(nil, "go", "list", "-m", "-f", "{{.Dir}}", "golang.org/x/sys")
	if err != nil {
		return nil, err
	}
	return licences(dir)
}

func licences(dir string) (all []byte, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() || !licenceFile.MatchString(entry.Name()) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		all = append(append(all, text...), '\n')
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no licence in %s", dir)
	}
	return all, nil
}
