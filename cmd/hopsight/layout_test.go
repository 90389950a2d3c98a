package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// layers lists the folders under internal. A package may import its own layer
// and those before it.
var layers = [][]string{
	{"model", "units", "room", "prefetch", "textfile", "testenv"},
	{"wire", "profile", "config", "filter", "repetita"},
	{"ingest"},
	{"analysis"},
	{"store", "query"},
	{"api", "page", "export", "sonic"},
	{"dataplane", "probe", "replay"}, // dataplane/psa and dataplane/bmv2 serve the program in p4 at the root
	{"scenario", "sim", "plan"},
	{"pipeline", "server", "cluster", "lab", "demo", "accuracy", "bench", "offline", "evidence", "render", "cli"},
}

func under(pkg string, tops ...string) bool {
	top, _, _ := strings.Cut(pkg, "/")
	return slices.Contains(tops, top)
}

// layerOf puts a package that is not listed in the latest layer that it imports.
func layerOf(pkg string, imports map[string][]string) int {
	if layer := slices.IndexFunc(layers, func(tops []string) bool { return under(pkg, tops...) }); layer >= 0 {
		return layer
	}
	layer := 0
	for _, imported := range imports[pkg] {
		layer = max(layer, layerOf(imported, imports))
	}
	return layer
}

// internalImports gives what each package imports on any system, without its tests.
func internalImports(t *testing.T) map[string][]string {
	root, imports := testenv.Checkout(t, "internal"), map[string][]string{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := filepath.ToSlash(filepath.Dir(path)[len(root)+1:])
		list := imports[pkg]
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if name, ours := strings.CutPrefix(name, "github.com/hopsight/hopsight/internal/"); ours && !slices.Contains(list, name) {
				list = append(list, name)
			}
		}
		imports[pkg] = list
		return nil
	})
	if err != nil || len(imports["cli"]) == 0 {
		t.Fatalf("found no imports of cli: %v", err)
	}
	return imports
}

func TestImportsPointOneWay(t *testing.T) {
	imports := internalImports(t)
	for pkg := range imports {
		for _, imported := range imports[pkg] {
			if layerOf(imported, imports) > layerOf(pkg, imports) {
				t.Errorf("%s imports %s, which is in a later layer", pkg, imported)
			}
		}
	}
}

// What judges a network must not see how its faults were made.
func TestAnalysisCannotSeeTheAnswer(t *testing.T) {
	imports := internalImports(t)
	for pkg := range imports {
		if !under(pkg, "ingest", "analysis", "pipeline") {
			continue
		}
		for reached, i := []string{pkg}, 0; i < len(reached); i++ {
			for _, next := range imports[reached[i]] {
				if under(next, "scenario", "sim", "lab") {
					t.Errorf("%s reaches %s through %s", pkg, next, reached[i])
				}
				if !slices.Contains(reached, next) {
					reached = append(reached, next)
				}
			}
		}
	}
}
