package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

// The bounds of an objective's window.
const (
	DefaultWindow = time.Second
	WindowStep    = 10 * time.Millisecond
	MaxWindow     = time.Hour
)

// ReadObjectives reads the "slos" section.
func ReadObjectives(to *[]model.Objective) strict.Reader {
	names := strict.Unique[string]{}
	return strict.Each(to, func(v strict.Value, o *model.Objective) error {
		o.Window = DefaultWindow
		err := v.Map(strict.Fields{
			"name":      strict.Text(&o.Name),
			"match":     ReadMatch(&o.Match),
			"latency":   readLatency(&o.Latency),
			"loss":      readLoss(&o.Loss),
			"bandwidth": strict.Positive(&o.Bandwidth, strict.Rate),
			"window":    strict.Parsed(&o.Window, parseWindow),
		}, "name")
		if err != nil {
			return err
		}
		if len(o.Latency) == 0 && o.Loss == nil && o.Bandwidth == 0 {
			return v.Errorf("objective %q has no target: give it latency, loss or bandwidth", o.Name)
		}
		return names.Add(v, strings.ToLower(o.Name), "name %q", o.Name)
	})
}

func parseWindow(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < WindowStep || d > MaxWindow || d%WindowStep != 0) {
		err = fmt.Errorf("%q is not a multiple of 10ms from 10ms to 1h", text)
	}
	return d, err
}

// readLatency sorts the targets by percentile, so that their order in the file changes nothing.
func readLatency(to *[]model.LatencyTarget) strict.Reader {
	return func(v strict.Value) error {
		if !v.IsMap() {
			return v.Errorf("say which percentile, as in {p99: 5ms} or {max: 20ms}")
		}
		var spare uint64
		quantiles := strict.Unique[float64]{}
		err := v.Entries(func(name string, key, value strict.Value) error {
			if name == "spare" {
				return strict.Int(&spare, 0, math.MaxUint32)(value)
			}
			q, err := readQuantile(name, key)
			if err != nil {
				return err
			}
			t := model.LatencyTarget{Quantile: q}
			if err := strict.Positive(&t.Limit, strict.Duration)(value); err != nil {
				return err
			}
			*to = append(*to, t)
			return quantiles.Add(key, q, "percentile %s", t.Statistic())
		})
		if err == nil && len(*to) == 0 {
			return v.Errorf("has no target, such as {p99: 5ms} or {max: 20ms}")
		}
		for i := range *to {
			(*to)[i].Spare = spare
		}
		slices.SortFunc(*to, func(a, b model.LatencyTarget) int { return cmp.Compare(a.Quantile, b.Quantile) })
		return err
	}
}

var percentile = regexp.MustCompile(`^p(\d{1,9}(\.\d{1,6})?)$`)

func readQuantile(name string, key strict.Value) (float64, error) {
	name = strings.ToLower(name)
	if name == "max" {
		return 1, nil
	}
	m := percentile.FindStringSubmatch(name)
	if m == nil {
		return 0, key.UnknownKey([]string{"max", "p50", "p95", "p99", "p99.9", "spare"})
	}
	q, err := units.ParseShare(m[1] + "%")
	if err != nil || q == 0 {
		return 0, key.Errorf("%q is not a percentile above 0 and up to 100, such as p99 or p99.9", name)
	}
	return q, nil
}

func readLoss(to **model.LossTarget) strict.Reader {
	return func(v strict.Value) error {
		t := new(model.LossTarget)
		*to = t
		if !v.IsMap() {
			return strict.Share(&t.Share)(v)
		}
		return v.Map(strict.Fields{"share": strict.Share(&t.Share), "spare": strict.Int(&t.Spare, 0, math.MaxUint32)}, "share")
	}
}

type objectiveText struct {
	Name      string         `yaml:"name"`
	Match     matchText      `yaml:"match,flow,omitempty"`
	Latency   map[string]any `yaml:"latency,flow,omitempty"`
	Loss      any            `yaml:"loss,flow,omitempty"`
	Bandwidth string         `yaml:"bandwidth,omitempty"`
	Window    string         `yaml:"window,omitempty"`
}

func objectiveAsText(o model.Objective) objectiveText {
	t := objectiveText{Name: o.Name, Match: matchAsText(o.Match), Latency: map[string]any{}}
	for _, target := range o.Latency {
		t.Latency[target.Statistic()] = units.ExactDuration(target.Limit)
		if target.Spare != 0 {
			t.Latency["spare"] = target.Spare
		}
	}
	if o.Loss != nil {
		t.Loss = units.ExactShare(o.Loss.Share)
		if o.Loss.Spare != 0 {
			t.Loss = map[string]any{"share": t.Loss, "spare": o.Loss.Spare}
		}
	}
	if o.Bandwidth != 0 {
		t.Bandwidth = units.ExactRate(o.Bandwidth)
	}
	if o.Window != 0 && o.Window != DefaultWindow {
		t.Window = units.ExactDuration(o.Window)
	}
	return t
}
