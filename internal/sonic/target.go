// Package sonic checks and plans the DTel and Everflow configuration of a
// SONiC switch, going by what its orchagent does with each entry.
package sonic

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// Target is the switch that a configuration is for. What is left zero is
// taken from the configuration, if that says.
type Target struct {
	Release Release `json:"release,omitempty"`
	Chip    Chip    `json:"chip,omitempty"`
}

// Release is a release branch, such as 202405. The zero Release is not known,
// and is taken to be recent.
type Release int

// The releases at which behaviour changes.
const (
	oldestRelease  Release = 201911
	portMirrors    Release = 202012 // src_port, dst_port and direction
	brokenWatch    Release = 202111 // DTel rules are never created
	emptyLAGs      Release = 202111 // one is refused as a session's source
	oneWatchlist   Release = 202205 // no drop watchlist; IPv6, DSCP and flags can be matched
	ipv6Mirrors    Release = 202411 // a session's addresses may be IPv6
	caughtFailures Release = 202605 // orchagent survives an exception
	afterBranches  Release = 202606 // only in master when 202605 was the newest branch
	// Master is the development branch.
	Master Release = 999999
)

var releaseNumber = regexp.MustCompile(`(?:^|\D)(20\d\d(?:0[1-9]|1[0-2]))(?:\d\d)?(?:\D|$)`)

// ParseRelease reads "202405", "master", or a version such as "SONiC.20240531.12".
func ParseRelease(text string) (Release, error) {
	if text == "" {
		return 0, nil
	}
	if strings.Contains(strings.ToLower(text), "master") {
		return Master, nil
	}
	found := releaseNumber.FindStringSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("%q is neither a release such as 202405 nor master", text)
	}
	n, err := strconv.Atoi(found[1])
	if Release(n) < oldestRelease {
		return 0, fmt.Errorf("%d is older than %s, the first release that hopsight knows", n, oldestRelease)
	}
	return Release(n), err
}

func (r Release) String() string {
	if r == Master {
		return "master"
	}
	return strconv.Itoa(int(r))
}

// MarshalText writes the release as [ParseRelease] reads it.
func (r Release) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// before is false of a release that is not known.
func (r Release) before(other Release) bool { return r != 0 && r < other }

// Chip is a family of switch chips, by SONiC's name for its platform. The
// zero Chip is not known.
type Chip string

// Chips lists the families.
var Chips = []Chip{
	"barefoot", "broadcom", "broadcom-dnx", "cisco-8000", "clounix", "marvell-prestera", "marvell-teralynx", "mellanox", "nephos", "vs", "xsight",
}

var chipAliases = map[string]Chip{
	"tofino": "barefoot", "intel": "barefoot", "nvidia": "mellanox", "spectrum": "mellanox", "innovium": "marvell-teralynx",
	"marvell": "marvell-prestera", "cisco": "cisco-8000",
}

// ParseChip reads the name of a family, or another such as "tofino".
func ParseChip(text string) (Chip, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if chip, ok := chipAliases[name]; ok {
		return chip, nil
	}
	if name != "" && !slices.Contains(Chips, Chip(name)) {
		return "", fmt.Errorf("%q is none of %v", text, Chips)
	}
	return Chip(name), nil
}

func (c Chip) lacksDTel() bool { return c != "" && c != "barefoot" && c != "vs" }

// splitsMirrorTables says that IPv4 and IPv6 mirror rules need a table each.
func (c Chip) splitsMirrorTables() bool {
	return slices.Contains([]Chip{"mellanox", "cisco-8000", "marvell-prestera", "broadcom-dnx", "xsight", "clounix"}, c)
}

func (c Chip) greType() uint64 {
	if c == "mellanox" {
		return greMellanox
	}
	return greERSPAN
}

// platforms knows the chips of some well-known boards.
var platforms = []struct {
	name *regexp.Regexp
	chip Chip
}{
	{regexp.MustCompile(`-kvm_`), "vs"},
	{regexp.MustCompile(`-mlnx_|-nvidia_sn`), "mellanox"},
	{regexp.MustCompile(`wedge100bf|as9516|arista_7170`), "barefoot"},
	{regexp.MustCompile(`^x86_64-8[128]\d\d?_`), "cisco-8000"},
	{regexp.MustCompile(`arista_7280|arista_7800|nokia_ixr7250`), "broadcom-dnx"},
	{regexp.MustCompile(`dell(emc)?_(s6000|s6100|s52|z9100|z9264|z9332)|arista_(7050|7060|7260)|accton_as(7712|7726|7816|9716)|cel_seastone`), "broadcom"},
}

// For fills in what db says of its switch.
func (t Target) For(db *configdb.DB) Target {
	if t.Release == 0 {
		// The schema version names the branch from 202305 on.
		t.Release, _ = ParseRelease(db.Tables["VERSIONS"]["DATABASE"].Text("VERSION"))
	}
	if t.Chip == "" {
		t.Chip, _ = ParseChip(db.Metadata("asic_type"))
	}
	for _, p := range platforms {
		if t.Chip == "" && p.name.MatchString(db.Metadata("platform")) {
			t.Chip = p.chip
		}
	}
	return t
}
