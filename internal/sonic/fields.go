package sonic

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// field is one value being judged.
type field struct {
	entry
	name, text string
	// refusal is what becomes of the entry if orchagent cannot read the value.
	refusal string
}

// schema gives the check of each field that an entry may have. A nil check
// takes any value.
type schema map[string]func(field)

const (
	ignored  = "is ignored silently"
	rejected = "orchagent rejects the whole entry"
)

// thrown is what an exception does in the parts of orchagent that catch none.
func (c *checker) thrown() string {
	switch {
	case c.Release == 0:
		return "orchagent throws: it exits or, from 202605 on, stalls on this table"
	case c.Release.before(caughtFailures):
		return "orchagent throws and exits, which restarts the data plane"
	}
	return "orchagent throws, and stalls on this table"
}

// checkFields runs a schema. unknown completes "unknown field X ...".
func (e entry) checkFields(s schema, unknown, refusal string) {
	for _, name := range e.Fields() {
		check, known := s[name]
		if !known {
			e.fail("unknown-field", respell(name, slices.Sorted(maps.Keys(s))), "unknown field %q %s", name, unknown)
		} else if check != nil {
			check(field{e, name, e.Text(name), refusal})
		}
	}
}

func (f field) refuse(fix, format string, args ...any) {
	f.fail("bad-value", fix, "%s %q %s, so %s", f.name, f.text, fmt.Sprintf(format, args...), f.refusal)
}

// number checks a value, or a part of one.
func (f field) number(text string, low, high uint64) (uint64, bool) {
	n, ok := configdb.Number(text)
	if !ok || n < low || n > high {
		f.refuse(fmt.Sprintf("write a number from %d to %d, with no unit or leading zero", low, high), "is not a number from %d to %d", low, high)
		return 0, false
	}
	if n >= 8 && text[0] == '0' && !strings.ContainsAny(text, "xX") {
		f.warn("octal", "drop the leading zero", "%s %q is read as octal, which is %d", f.name, f.text, n)
	}
	return n, true
}

func upTo(high uint64) func(field) { return func(f field) { f.number(f.text, 0, high) } }

// narrowed checks a number that orchagent parses up to one bound and that
// means something only up to another.
func narrowed(parsed, meant uint64, effect string) func(field) {
	return func(f field) {
		if n, ok := f.number(f.text, 0, parsed); ok && n > meant {
			f.fail("unchecked-range", fmt.Sprintf("write a number up to %d", meant), "%s is %d, above %d: %s", f.name, n, meant, effect)
		}
	}
}

func oneOf(words ...string) func(field) {
	return func(f field) {
		if !slices.Contains(words, f.text) {
			f.refuse(respell(f.text, words), "is not a known value")
		}
	}
}

func oneOfAnyCase(words ...string) func(field) {
	return func(f field) {
		if !slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(w, f.text) }) {
			f.refuse(respell(f.text, words), "is not a known value")
		}
	}
}

// boolean checks a value that is true only if it is exactly TRUE.
func boolean(f field) {
	if f.text != "TRUE" && !slices.Contains([]string{"false", "0", "no", "off", "disable", "disabled"}, strings.ToLower(f.text)) {
		f.fail("boolean", `write "TRUE", in capitals and quotes`, "%s arrives as %q, which is taken as false: only TRUE is true", f.name, f.text)
	}
}

func booleanAnyCase(f field) {
	if !strings.EqualFold(f.text, "TRUE") {
		boolean(f)
	}
}

func parseAddr(text string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(text)
	return a, err == nil && a.Zone() == ""
}

func address(f field) {
	if _, ok := parseAddr(f.text); !ok {
		f.refuse("write one address, with no prefix length or port", "is not an IP address")
	}
}

// isLAG goes by the name too, for extracts that leave the PORTCHANNEL table out.
func (c *checker) isLAG(name string) bool {
	return c.db.Has(configdb.LAG, name) || len(c.db.Tables[configdb.LAG]) == 0 && strings.HasPrefix(name, "PortChannel")
}

// lacksPort is false if the file lists no ports at all.
func (c *checker) lacksPort(name string) bool {
	return len(c.db.Tables[configdb.Port]) > 0 && c.lacks(configdb.Port, name)
}

func (c *checker) notPhysical(name string) bool {
	return c.lacksPort(name) || strings.HasPrefix(name, "PortChannel") || strings.HasPrefix(name, "Vlan")
}

func physicalPorts(f field) {
	if bad := only(strings.Split(f.text, ","), f.notPhysical); len(bad) > 0 {
		f.refuse("name physical ports from the PORT table, with no spaces", "names what is not a physical port (%s)", brief(bad, 4))
	}
}

func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
