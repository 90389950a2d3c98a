// Package page holds the web page, bundled from web/ by "npm run build".
package page

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"
)

//go:embed bundle
var bundle embed.FS

// policy lets the page load and ask nothing but its own server, and be framed by nobody.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// The system's own table of types is not to be trusted: on Windows it may call a script plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8",
	".svg": "image/svg+xml", ".txt": "text/plain; charset=utf-8",
}

func asset(name string) []byte {
	data, _ := fs.ReadFile(bundle, "bundle/"+name) // A test reads every name in use.
	return data
}

// Handler serves the page.
func Handler() http.Handler { return handler(asset("index.html")) }

// DemoHandler serves the page with the demo's buttons.
func DemoHandler() http.Handler {
	return handler(bytes.Replace(asset("index.html"), []byte("<body>"), []byte("<body data-demo>"), 1))
}

func handler(index []byte) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{$}", file("index.html", index))
	for _, name := range []string{"app.js", "style.css", "icon.svg", "NOTICES.txt"} {
		mux.Handle("/"+name, file(name, asset(name)))
	}
	return mux
}

// file is checked against its hash at each load, so that an upgrade shows at once.
func file(name string, data []byte) http.Handler {
	sum := sha256.Sum256(data)
	tag := fmt.Sprintf(`"%x"`, sum[:12])
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Content-Type", contentTypes[path.Ext(name)])
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
	})
}
