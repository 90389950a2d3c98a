// Package manual_test holds the manual to the product: its commands run, its
// examples load and its links lead somewhere.
package manual_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/hopsight/hopsight/internal/testenv"
)

// A page is what the tests need of one Markdown file.
type page struct {
	name    string // from the top of the checkout
	code    []snippet
	links   []snippet
	anchors map[string]bool
}

// A snippet is a block of code, a span of code in a sentence, or a link's target.
type snippet struct {
	page     string
	line     int
	text     string
	inline   bool
	language string
	// notRun is the reason in a "not run" comment just before the block, paragraph or table.
	notRun string
}

func (s snippet) String() string { return fmt.Sprintf("%s:%d", s.page, s.line) }

var (
	notRunComment = regexp.MustCompile(`^\s*<!-- not run: (.+) -->`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// manual reads the pages at the top of the checkout and one folder down.
func manual(t testing.TB) (pages []*page) {
	root := os.DirFS(testenv.Checkout(t, "."))
	for _, pattern := range []string{"README.md", "CONTRIBUTING.md", "docs/*.md", "*/README.md"} {
		names, err := fs.Glob(root, pattern)
		check(t, err)
		for _, name := range names {
			source, err := fs.ReadFile(root, name)
			check(t, err)
			pages = append(pages, readPage(name, source))
		}
	}
	if len(pages) < 10 {
		t.Fatalf("found only %d pages", len(pages))
	}
	return pages
}

func readPage(name string, source []byte) *page {
	p := &page{name: name, anchors: map[string]bool{}}
	at := func(node ast.Node, text string) snippet {
		line := 1 + bytes.Count(source[:max(node.Pos(), 0)], []byte("\n"))
		return snippet{page: name, line: line, text: text, notRun: notRun(node, source)}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			s := at(node, string(node.Lines().Value(source)))
			s.line, s.language = s.line+1, string(node.Language(source))
			p.code = append(p.code, s)
		case *ast.CodeBlock:
			p.code = append(p.code, at(node, string(node.Lines().Value(source))))
		case *ast.CodeSpan:
			s := at(node, plain(node, source))
			s.inline = true
			p.code = append(p.code, s)
		case *ast.Link:
			p.links = append(p.links, at(node, string(node.Destination)))
		case *ast.Image:
			p.links = append(p.links, at(node, string(node.Destination)))
		case *ast.Heading:
			p.addAnchor(plain(node, source))
		}
		return ast.WalkContinue, nil
	})
	return p
}

// addAnchor names a heading as GitHub does.
func (p *page) addAnchor(heading string) {
	base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for i := 1; p.anchors[anchor]; i++ {
		anchor = fmt.Sprint(base, "-", i)
	}
	p.anchors[anchor] = true
}

func plain(node ast.Node, source []byte) (all string) {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all += plain(child, source)
	}
	return all
}

func notRun(node ast.Node, source []byte) string {
	for ; node != nil; node = node.Parent() {
		if comment, ok := node.PreviousSibling().(*ast.HTMLBlock); ok {
			if found := notRunComment.FindSubmatch(comment.Lines().Value(source)); found != nil {
				return string(found[1])
			}
		}
	}
	return ""
}
