package manual_test

import (
	"net/url"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages, linked := map[string]*page{}, map[string]bool{}
	for _, p := range manual(t) {
		pages[p.name] = p
	}
	for _, p := range pages {
		for _, link := range p.links {
			to, err := url.Parse(link.text)
			if err != nil {
				t.Errorf("%s: %v", link, err)
			}
			if err != nil || to.IsAbs() {
				continue
			}
			name := p.name
			if to.Path != "" {
				name = path.Join(path.Dir(p.name), to.Path)
			}
			linked[name] = linked[name] || name != p.name
			if _, err := os.Stat(testenv.Checkout(t, name)); err != nil || strings.HasPrefix(name, "..") {
				t.Errorf("%s: the checkout has no %s", link, name)
			} else if target := pages[name]; to.Fragment != "" && (target == nil || !target.anchors[to.Fragment]) {
				t.Errorf("%s: %s has no heading for #%s", link, name, to.Fragment)
			}
		}
	}
	for name := range pages {
		if path.Dir(name) == "docs" && !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}
