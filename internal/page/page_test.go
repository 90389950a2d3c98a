package page_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store/memory"
)

func get(h http.Handler, path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("If-None-Match", etag)
	h.ServeHTTP(w, r)
	return w
}

func TestServesItsFilesUnderAStrictPolicy(t *testing.T) {
	h := page.Handler()
	for path, kind := range map[string]string{
		"/": "text/html", "/app.js": "text/javascript", "/style.css": "text/css", "/icon.svg": "image/svg+xml", "/NOTICES.txt": "text/plain",
	} {
		w := get(h, path, "")
		if w.Code != http.StatusOK || w.Body.Len() == 0 || !strings.HasPrefix(w.Header().Get("Content-Type"), kind) {
			t.Errorf("%s: status %d, %d bytes, headers %v", path, w.Code, w.Body.Len(), w.Header())
		}
		if policy := w.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: policy %q", path, policy)
		}
		if again := get(h, path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: status %d for a copy that is up to date", path, again.Code)
		}
	}
	if w := get(h, "/bundle/", ""); w.Code != http.StatusNotFound {
		t.Errorf("status %d for a path that is not the page's", w.Code)
	}
}

func TestOnlyTheDemoHasButtons(t *testing.T) {
	marked := func(h http.Handler) bool { return strings.Contains(get(h, "/", "").Body.String(), "data-demo") }
	if marked(page.Handler()) || !marked(page.DemoHandler()) {
		t.Errorf("marked as a demo: the page %v, the demo's %v", marked(page.Handler()), marked(page.DemoHandler()))
	}
}

func TestReportKeepsNamesAsData(t *testing.T) {
	service := query.New(memory.New(1<<20), func() query.State { return query.State{} })
	html, err := page.Report(t.Context(), service, []string{"<!--</script><script>alert(1)</script>"})
	if err != nil {
		t.Fatal(err)
	}
	for markup, want := range map[string]int{"<script": 2, "</script": 2, "<!--": 0} {
		if got := bytes.Count(html, []byte(markup)); got != want {
			t.Errorf("%q occurs %d times, want %d", markup, got, want)
		}
	}
	for _, element := range []string{"script", "style"} {
		text := regexp.MustCompile(`(?s)<` + element + `>(.+?)</` + element + `>`).FindSubmatch(html)[1]
		sum := sha256.Sum256(text)
		if allowed := element + "-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]); !bytes.Contains(html, []byte(allowed)) {
			t.Errorf("the policy does not allow the report's own %s", element)
		}
	}
}
