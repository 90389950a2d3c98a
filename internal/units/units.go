// Package units reads quantities as people spell them: any letter case, with
// or without a space before the unit. A number other than 0 needs a unit.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// kind is one kind of quantity, with the factor of each lower-case unit.
type kind struct {
	noun, example string
	factors       map[string]float64
}

var durations = kind{"duration", "5ms or 500us", spell(map[float64]string{
	1:        "ns nsec nsecs nanosecond nanoseconds",
	1e3:      "us µs μs usec usecs µsec μsec microsecond microseconds",
	1e6:      "ms msec msecs millisecond milliseconds",
	1e9:      "s sec secs second seconds",
	60e9:     "m min mins minute minutes",
	3600e9:   "h hr hrs hour hours",
	86400e9:  "d day days",
	604800e9: "w week weeks",
})}

var rates = kind{"rate", "20Mbit/s", prefixed(spell(map[float64]string{
	1: "bit/s bits/s bit/sec bits/sec bit bits bps b/s",
	8: "byte/s bytes/s",
}), map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12})}

var sizes = kind{"size", "64kB or 10GiB", prefixed(spell(map[float64]string{1: "b byte bytes"}), map[string]float64{
	"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
})}

var shares = kind{"share", "1% or 0.01%", spell(map[float64]string{1: "% percent pct", 1e-4: "ppm"})}

func spell(spellings map[float64]string) map[string]float64 {
	factors := map[string]float64{}
	for factor, words := range spellings {
		for word := range strings.FieldsSeq(words) {
			factors[word] = factor
		}
	}
	return factors
}

// prefixed gives each unit bare and under each prefix, and each prefix alone, as in "100G".
func prefixed(units, prefixes map[string]float64) map[string]float64 {
	factors := map[string]float64{}
	for unit, factor := range units {
		factors[unit] = factor
		for prefix, scale := range prefixes {
			factors[prefix+unit], factors[prefix] = scale*factor, scale
		}
	}
	return factors
}

var (
	term       = regexp.MustCompile(`^\+?((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([^\d.]*)`)
	splitDigit = regexp.MustCompile(`[\d.][\s\p{Z}]+[\d.]`)
)

// parse reads at most the given number of terms, such as "1m" and "30s", and adds them.
func (k kind) parse(text string, terms int) (float64, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(text), ""))
	switch {
	case strings.HasPrefix(rest, "-"):
		return 0, fmt.Errorf("%q is negative", text)
	case strings.Contains(rest, ","):
		return 0, fmt.Errorf("%q has a comma: write decimals with a point, and thousands with no separator", text)
	case rest == "" || splitDigit.MatchString(text):
		return 0, k.malformed(text)
	}
	var sum float64
	for ; rest != ""; terms-- {
		m := term.FindStringSubmatch(rest)
		if m == nil || terms == 0 {
			return 0, k.malformed(text)
		}
		n, err := strconv.ParseFloat(m[1], 64)
		factor, known := k.factors[m[2]]
		switch {
		case m[2] == "" && n != 0:
			return 0, fmt.Errorf("%q has no unit: write a %s such as %s", text, k.noun, k.example)
		case m[2] != "" && !known:
			return 0, fmt.Errorf("%q has an unknown unit: write a %s such as %s", text, k.noun, k.example)
		case err != nil || sum+n*factor >= math.MaxInt64:
			return 0, fmt.Errorf("%q is too large", text)
		}
		sum += n * factor
		rest = rest[len(m[0]):]
	}
	return sum, nil
}

func (k kind) malformed(text string) error {
	return fmt.Errorf("%q is not a %s such as %s", text, k.noun, k.example)
}

// maxDurationTerms allows one term for each unit, from weeks to nanoseconds.
const maxDurationTerms = 8

// ParseDuration reads "5ms", "500 µs", "1m30s" or "7d".
func ParseDuration(text string) (time.Duration, error) {
	ns, err := durations.parse(text, maxDurationTerms)
	if ns > 0 && ns < 1 {
		return 0, fmt.Errorf("%q is less than a nanosecond", text)
	}
	return time.Duration(math.Round(ns)), err
}

// ParseRate reads "20Mbit/s", "20 Mbps" or "100G", and returns bit/s.
func ParseRate(text string) (float64, error) {
	bps, err := rates.parse(text, 1)
	// Letter case is otherwise ignored, so a capital B cannot be trusted to
	// mean bytes, and a wrong guess is off by eight.
	unit := strings.Join(strings.Fields(text), "")
	if err == nil && (strings.HasSuffix(unit, "Bps") || strings.HasSuffix(unit, "B/s") || strings.HasSuffix(unit, "B/S")) {
		return 0, fmt.Errorf("%q could be bits or bytes: write Mbit/s or Mbyte/s", text)
	}
	return tidy(bps), err
}

// ParseShare reads "1%" or "100ppm", and returns a number from 0 to 1.
func ParseShare(text string) (float64, error) {
	percent, err := shares.parse(text, 1)
	if percent > 100 {
		return 0, fmt.Errorf("%q is more than 100%%", text)
	}
	return tidy(percent / 100), err
}

// ParseSize reads "1500B", "64kB" or "10GiB", and returns bytes.
func ParseSize(text string) (int64, error) {
	n, err := sizes.parse(text, 1)
	return int64(math.Round(n)), err
}

// tidy removes the error of binary arithmetic, so that 0.07% equals 0.0007.
func tidy(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 14, 64), 64)
	return v
}

// ExactDuration writes d so that ParseDuration reads it back.
func ExactDuration(d time.Duration) string { return strings.Replace(d.String(), "µ", "u", 1) }

// ExactRate writes bit/s so that ParseRate reads it back.
func ExactRate(bps float64) string {
	unit := "bit/s"
	for _, larger := range []string{"kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"} {
		if bps >= 1000 {
			bps, unit = bps/1000, larger
		}
	}
	return strconv.FormatFloat(tidy(bps), 'f', -1, 64) + unit
}

// ExactShare writes a share so that ParseShare reads it back.
func ExactShare(share float64) string {
	return strconv.FormatFloat(tidy(share*100), 'f', -1, 64) + "%"
}
