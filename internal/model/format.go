package model

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// FormatDuration writes about three digits and a unit: "858us", "1.21ms", "20s".
func FormatDuration(d time.Duration) string {
	if d.Abs() >= 100*time.Second {
		return d.Round(time.Second).String()
	}
	return scaled(float64(d), "ns", "us", "ms", "s")
}

// FormatRate writes bit/s: "15Mbit/s".
func FormatRate(bps float64) string {
	return scaled(bps, "bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s")
}

// FormatBytes writes a size in powers of ten: "1.5MB".
func FormatBytes(n float64) string { return scaled(n, "B", "kB", "MB", "GB", "TB") }

// FormatShare writes a share as a percentage: "1.8%".
func FormatShare(share float64) string { return threeDigits(share*100) + "%" }

// FormatCount writes a count with thousands separators.
func FormatCount[T ~int | ~int64 | ~uint32 | ~uint64](n T) string {
	text := strconv.FormatUint(uint64(max(n, 0)), 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes a count with its noun: "1 packet", "4,794 packets".
func Plural[T ~int | ~int64 | ~uint32 | ~uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return FormatCount(n) + " " + noun
}

// FormatTime writes a time in UTC, or as an offset if there was no wall clock.
func FormatTime(t Time) string {
	if t.IsOffset() {
		return "+" + strconv.FormatFloat(time.Duration(t).Seconds(), 'f', 2, 64) + "s"
	}
	return t.UTC().Format("2006-01-02 15:04:05.00") + " UTC"
}

// FormatSpan writes a span, giving the date once if it lies within a day.
func FormatSpan(s Span) string {
	const day = 24 * time.Hour
	if s.Start.IsOffset() || s.Start.Floor(day) != s.End.Floor(day) {
		return FormatTime(s.Start) + " to " + FormatTime(s.End)
	}
	return s.Start.UTC().Format("2006-01-02 15:04:05.00") + " to " + s.End.UTC().Format("15:04:05.00") + " UTC"
}

// Printable escapes control characters, so that text from a config or a
// packet cannot move a terminal's cursor or forge a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func scaled(v float64, units ...string) string {
	i := 0
	for ; math.Abs(v) >= 999.5 && i < len(units)-1; i++ {
		v /= 1000
	}
	return threeDigits(v) + units[i]
}

func threeDigits(v float64) string {
	if v == 0 {
		return "0"
	}
	decimals := max(0, 2-int(math.Floor(math.Log10(math.Abs(v)))))
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}
