package manual_test

import (
	"os"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/scenario"
)

// An example is a scenario if it has a topology or traffic, and otherwise a config.
// One that is marked "not run", as another program's would be, need only be YAML.
func TestYAMLExamplesLoad(t *testing.T) {
	pages, loaded := manual(t), 0
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	t.Chdir(dir)
	for _, p := range pages {
		for _, s := range p.code {
			if s.language != "yaml" {
				continue
			}
			var keys map[string]any
			err := yaml.Unmarshal([]byte(s.text), &keys)
			switch {
			case err != nil || s.notRun != "":
			case keys["topology"] != nil || keys["traffic"] != nil:
				_, err = scenario.Parse("example", []byte(s.text))
			default:
				_, err = config.Parse("example", []byte(s.text))
				loaded++
			}
			if err != nil {
				t.Errorf("%s: %v", s, err)
			}
		}
	}
	if loaded == 0 {
		t.Error("found no example of a config")
	}
}
