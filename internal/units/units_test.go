package units

import (
	"strings"
	"testing"
	"time"
)

func spellings[T comparable](t *testing.T, parse func(string) (T, error), want T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func refusals[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestSpellings(t *testing.T) {
	spellings(t, ParseDuration, 500*time.Microsecond, "500us", "500µs", "500μs", "500 US", strings.ToUpper("500µs"), ".5ms", "5e5ns", "500\u00a0usec")
	spellings(t, ParseDuration, 90*time.Second, "1m30s", "1.5 min", "1m 30s")
	spellings(t, ParseDuration, 0, "0")
	spellings(t, ParseRate, 20e6, "20Mbps", "20 Mbit/s", "20MBPS", "20mbit", "20Mb/s", "20M", "0.02Gbit/s", "2.5Mbyte/s")
	spellings(t, ParseShare, 0.0007, "0.07%", "0.07 %", "700ppm")
	spellings(t, ParseSize, 1536, "1.5KiB", "1536 bytes", "1.536kb")
}

func TestRefusals(t *testing.T) {
	refusals(t, ParseDuration, map[string]string{
		"5": "no unit", "1m30": "no unit", "-5ms": "negative", "1,5ms": "comma", "5 0ms": "not a duration", "5Mbps": "unknown unit",
		"": "not a duration", "1e30s": "too large", "0.1ns": "less than", "nan": "not a duration",
	})
	refusals(t, ParseRate, map[string]string{"20MB/s": "bits or bytes", "20 MBps": "bits or bytes", "20": "no unit", "1M2k": "not a rate"})
	refusals(t, ParseShare, map[string]string{"0.01": "no unit", "101%": "more than 100%"})
}

func FuzzExactTextReadsBack(f *testing.F) {
	for _, seed := range []string{"65.536ms", "1h2m3s", "106.632Mbps", "0.001%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil && d < 1<<52 {
			spellings(t, ParseDuration, d, ExactDuration(d))
		}
		if bps, err := ParseRate(text); err == nil && bps < 1e18 {
			spellings(t, ParseRate, bps, ExactRate(bps))
		}
		if share, err := ParseShare(text); err == nil {
			spellings(t, ParseShare, share, ExactShare(share))
		}
	})
}
