package scenario

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/config/strict"
)

//go:embed builtin/*.yaml
var builtin embed.FS

// maxDuration keeps every sum of times far from overflow.
const maxDuration = 24 * time.Hour

// Builtins returns the names of the built-in scenarios, in order.
func Builtins() []string {
	paths, _ := fs.Glob(builtin, "builtin/*.yaml") // The pattern is valid.
	for i, path := range paths {
		paths[i] = stem(path)
	}
	return paths
}

// Source returns the text of a built-in scenario, or nil if there is none of that name.
func Source(name string) []byte {
	data, _ := builtin.ReadFile("builtin/" + name + ".yaml")
	return data
}

// Load returns the built-in scenario of that name, or else reads a file.
func Load(name string) (*Scenario, error) {
	if data := Source(name); data != nil {
		return Parse(name, data)
	}
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in scenario%s", name, hint(name, Builtins()))
	}
	root, err := strict.Load(name)
	if err != nil {
		return nil, err
	}
	return read(root)
}

// Parse checks the text of a scenario. Errors start with name, and files that
// it names are found from name's folder.
func Parse(name string, data []byte) (*Scenario, error) {
	root, err := strict.Parse(name, data)
	if err != nil {
		return nil, err
	}
	return read(root)
}

// ParseFault reads one item of a "faults" list, to inject into a run.
func (s *Scenario) ParseFault(text string) (f Fault, err error) {
	v, err := strict.Parse("fault", []byte(text))
	if err == nil {
		err = s.readFault(v, &f)
	}
	return f, err
}

// ParseFlow reads one item of a "traffic" list, to add to a run.
func (s *Scenario) ParseFlow(text string) (f Flow, err error) {
	v, err := strict.Parse("flow", []byte(text))
	if err == nil {
		err = s.readFlow(v, &f)
	}
	return f, err
}

func read(root strict.Value) (*Scenario, error) {
	s := &Scenario{
		Name: stem(root.File()), nodes: map[string]*Node{}, hosts: map[string]*Host{},
		Telemetry: Telemetry{ClockOffset: 2 * time.Second, ClockDrift: 50e-6, Sample: 1},
	}
	// Sections refer to one another, so they are read in this order whatever their order in the file.
	var topology, hosts, traffic, demands, faults, telemetry *strict.Value
	err := root.Map(strict.Fields{
		"name": strict.Text(&s.Name), "about": strict.Text(&s.About), "duration": strict.Positive(&s.Duration, readTime),
		"topology": keep(&topology), "hosts": keep(&hosts), "traffic": keep(&traffic), "demands": keep(&demands),
		"slos": config.ReadObjectives(&s.Objectives), "faults": keep(&faults), "telemetry": keep(&telemetry),
	}, "duration", "topology")
	if err != nil {
		return nil, err
	}
	b := &builder{Scenario: s}
	for _, section := range []struct {
		value *strict.Value
		read  strict.Reader
	}{
		{topology, b.readTopology}, {hosts, b.readHosts}, {topology, b.connect}, {traffic, s.readTraffic},
		{demands, b.readDemands}, {faults, s.readFaults}, {telemetry, s.readTelemetry},
	} {
		if section.value != nil {
			if err := section.read(*section.value); err != nil {
				return nil, err
			}
		}
	}
	if len(s.Flows) == 0 {
		return nil, root.Errorf("there is no traffic: add a list under \"traffic\", or a file under \"demands\"")
	}
	return s, nil
}

func (s *Scenario) readTelemetry(v strict.Value) error {
	t := &s.Telemetry
	err := v.Map(strict.Fields{
		"start": readTime(&t.Start), "reports_lost": strict.Share(&t.ReportsLost),
		"clock_offset": readTime(&t.ClockOffset), "clock_drift": strict.Share(&t.ClockDrift),
		"epoch": strict.Positive(&t.Epoch, readTime), "contended": strict.Positive(&t.Contended, readTime),
		"sample": strict.Int(&t.Sample, 1, 1<<20),
	})
	switch {
	case err != nil:
		return err
	case t.ClockDrift > 0.01:
		return v.Errorf("clock_drift is at most 1%%")
	}
	return s.checkStart(v, t.Start)
}

func (s *Scenario) checkStart(v strict.Value, start time.Duration) error {
	if start >= s.Duration {
		return v.Errorf("starts at %s, but the run lasts only %s", start, s.Duration)
	}
	return nil
}

func keep(to **strict.Value) strict.Reader {
	return func(v strict.Value) error {
		*to = &v
		return nil
	}
}

func readTime(to *time.Duration) strict.Reader {
	return func(v strict.Value) error {
		if err := strict.Duration(to)(v); err != nil || *to <= maxDuration {
			return err
		}
		return v.Errorf("%s is more than a day", *to)
	}
}

// readPeriod reads a mapping that may have a start and an end among its fields.
func readPeriod(v strict.Value, p *Period, fields strict.Fields, required ...string) error {
	p.End = Forever
	fields["start"], fields["end"] = readTime(&p.Start), readTime(&p.End)
	if err := v.Map(fields, required...); err != nil || p.Start < p.End {
		return err
	}
	return v.Errorf("ends at %s, which is not after its start at %s", p.End, p.Start)
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// hint ends a message about a name that is not known.
func hint(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	if nearest, near := strict.Nearest(name, known); near {
		return fmt.Sprintf(": did you mean %q?", nearest)
	}
	return ": there are " + list(known)
}

// list joins the first dozen names.
func list(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// named reads the name of a node or host.
func named[T any](to **T, noun string, known map[string]*T) strict.Reader {
	return strict.Parsed(to, func(name string) (*T, error) {
		if found := known[name]; found != nil {
			return found, nil
		}
		return nil, fmt.Errorf("there is no %s %q%s", noun, name, hint(name, slices.Sorted(maps.Keys(known))))
	})
}
