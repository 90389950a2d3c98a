package deliver

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hopsight/hopsight/internal/config"
)

var silent = slog.New(slog.DiscardHandler)

func TestAFullQueueGivesUpTheOldestAndCountsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		var got []int
		q := NewQueue(Options{MaxBytes: 40}, silent, func(_ context.Context, n int) error {
			if !up.Load() {
				return errors.New("down")
			}
			got = append(got, n)
			return nil
		})
		for n := range 10 {
			q.Put(n, 2, 10)
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		// Pauses grow to between half of the longest and all of it.
		if s := q.Stats(); s.Waiting != 8 || s.Overflowed != 12 || s.DownSince.IsZero() || s.Failures < 240 || s.Failures > 490 {
			t.Errorf("%+v", s)
		}
		up.Store(true)
		q.Close()
		if s := q.Stats(); !slices.Equal(got, []int{0, 7, 8, 9}) || s.Sent != 8 || s.Bytes != 0 || !s.DownSince.IsZero() {
			t.Errorf("sent %v: %+v", got, s)
		}
	})
}

func TestWhatIsTriedAgainAndWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var tries []string
		q := NewQueue(Options{MaxBytes: 100, Patience: 100 * time.Second}, silent, func(ctx context.Context, what string) error {
			tries = append(tries, fmt.Sprint(what, " ", time.Since(start)))
			switch what {
			case "busy":
				return &StatusError{Code: 429, RetryAfter: time.Minute}
			case "bad":
				return &Refusal{Count: 2, Err: errors.New("bad")}
			}
			<-ctx.Done()
			return ctx.Err()
		})
		for _, what := range []string{"bad", "busy", "hangs", "never"} {
			q.Put(what, 5, 1)
		}
		time.Sleep(time.Hour)
		q.Close()
		if got := strings.Join(tries, ", "); got != "bad 0s, busy 0s, busy 1m0s, busy 2m0s, hangs 2m0s" || time.Since(start) != time.Hour+ClosingTime {
			t.Errorf("%s; closed at %s", got, time.Since(start))
		}
		if s := q.Stats(); s.Sent != 3 || s.Refused != 2 || s.Expired != 15 || s.Waiting != 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestClient(t *testing.T) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/moved"):
			http.Redirect(w, r, "/", http.StatusFound)
		case r.Method == http.MethodPost && r.Header.Get("Authorization") == "Bearer t0ken":
			w.Header().Set("Retry-After", "7")
			http.Error(w, r.URL.String()+" "+r.Header.Get("Authorization"), http.StatusServiceUnavailable)
		}
	}))
	defer s.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOOK", s.URL+"/hooks/s3cret?key=k3y")
	t.Setenv("TOKEN", "t0ken\n")
	c, err := NewClient(config.Endpoint{URLEnv: "HOOK", TokenEnv: "TOKEN", CAFile: ca}, "Bearer")
	if err != nil {
		t.Fatal(err)
	}
	_, err = c.Post(t.Context(), "", nil, "text/plain", nil)
	if e, ok := errors.AsType[*StatusError](err); !ok || e.Body != "/***?*** Bearer ***" || e.RetryAfter != 7*time.Second || e.BlamesData() {
		t.Errorf("%#v", err)
	}
	if _, err = c.Post(t.Context(), "moved", nil, "text/plain", nil); err == nil {
		t.Error("a redirect passed for success")
	}
	s.Close()
	if _, err = c.Post(t.Context(), "", nil, "text/plain", nil); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("with the server gone: %v", err)
	}
	if _, err := NewClient(config.Endpoint{URL: s.URL, TokenEnv: "NOT_SET"}, "Bearer"); err == nil || !strings.Contains(err.Error(), "NOT_SET is empty") {
		t.Error(err)
	}
}
