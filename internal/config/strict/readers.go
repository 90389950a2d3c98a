package strict

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/units"
)

// Parsed reads a scalar with any function of its text.
func Parsed[T any](to *T, parse func(string) (T, error)) Reader {
	return func(v Value) error {
		text, err := v.Text()
		if err != nil {
			return err
		}
		if *to, err = parse(text); err != nil {
			return v.Errorf("%w", err)
		}
		return nil
	}
}

// Text reads text that is not empty.
func Text(to *string) Reader {
	return Parsed(to, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("has no value")
		}
		return text, nil
	})
}

// Duration reads a duration with its unit.
func Duration(to *time.Duration) Reader { return Parsed(to, units.ParseDuration) }

// Rate reads a rate with its unit, into bit/s.
func Rate(to *float64) Reader { return Parsed(to, units.ParseRate) }

// Share reads a percentage, into a number from 0 to 1.
func Share(to *float64) Reader { return Parsed(to, units.ParseShare) }

// Size reads a size with its unit, into bytes.
func Size(to *int64) Reader { return Parsed(to, units.ParseSize) }

// Positive reads like the reader that it is given, and refuses zero.
func Positive[T ~int64 | ~float64](to *T, reader func(*T) Reader) Reader {
	return func(v Value) error {
		if err := reader(to)(v); err != nil {
			return err
		}
		if *to <= 0 {
			return v.Errorf("must be more than 0")
		}
		return nil
	}
}

// Bool reads true, false, yes, no, on or off.
func Bool(to *bool) Reader {
	return Parsed(to, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", text)
	})
}

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int reads a whole number from low to high, in decimal or after 0x in hexadecimal.
func Int[T integer](to *T, low, high T) Reader {
	return Parsed(to, func(text string) (T, error) {
		const longest = 64
		digits, base := text, 10 // a leading zero does not mean octal
		if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
			digits, base = hex, 16
		}
		n, ok := new(big.Int).SetString(digits[:min(len(digits), longest)], base)
		if ok && len(digits) <= longest && (n.IsInt64() || n.IsUint64()) {
			v := T(n.Int64())
			if n.IsUint64() {
				v = T(n.Uint64())
			}
			if fmt.Sprintf("%d", v) == n.String() && low <= v && v <= high {
				return v, nil
			}
		}
		return 0, fmt.Errorf("%.60q is not a whole number from %d to %d", text, low, high)
	})
}

// Float reads a number from low to high.
func Float(to *float64, low, high float64) Reader {
	return Parsed(to, func(text string) (float64, error) {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) || n < low || n > high {
			return 0, fmt.Errorf("%q is not a number from %g to %g", text, low, high)
		}
		return n, nil
	})
}

// OneOf reads one of the given words, in any letter case.
func OneOf[T ~string](to *T, words ...T) Reader {
	return Parsed(to, func(text string) (T, error) {
		known := make([]string, len(words))
		for i, word := range words {
			if strings.EqualFold(text, string(word)) {
				return word, nil
			}
			known[i] = string(word)
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(known, ", "))
	})
}

// Addr reads an IP address.
func Addr(to *netip.Addr) Reader {
	return Parsed(to, func(text string) (netip.Addr, error) {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return ip, fmt.Errorf("%q is not an IP address", text)
		}
		return ip.Unmap().WithZone(""), nil
	})
}

// Prefix reads a network, or an address as a network of one.
func Prefix(to *netip.Prefix) Reader { return Parsed(to, ParsePrefix) }

// ParsePrefix is the parser behind [Prefix]. It clears the host bits.
func ParsePrefix(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()), nil
	}
	p, err := netip.ParsePrefix(text)
	if err != nil {
		return p, fmt.Errorf("%q is neither an address nor a network such as 10.1.0.0/24", text)
	}
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), nil
}

// Each reads a list, appending to a slice. The function reads one item.
func Each[T any](to *[]T, read func(Value, *T) error) Reader {
	return func(v Value) error {
		return v.List(func(item Value) error {
			var t T
			if err := read(item, &t); err != nil {
				return err
			}
			*to = append(*to, t)
			return nil
		})
	}
}
