package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/units"
)

// Alerts is the "alerts" section.
type Alerts struct {
	Alertmanagers, Webhooks []Endpoint
	// For is how long trouble must last to fire.
	For time.Duration
	// ClearAfter is how long it must stay away to resolve, or nil for the default.
	ClearAfter *time.Duration
	// AllIncidents also sends those that broke no objective.
	AllIncidents bool
	// PageURL is where people reach this collector's page.
	PageURL string
	Labels  map[string]string
}

var (
	labelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	// ownLabels tell alerts apart, so the config may not set them.
	ownLabels = []string{"incident", "cause", "node", "port", "next", "slo"}
)

func (a *Alerts) read(v strict.Value) error {
	return v.Map(strict.Fields{
		"alertmanagers": readEndpoints(&a.Alertmanagers),
		"webhooks":      readEndpoints(&a.Webhooks),
		"for":           strict.Duration(&a.For),
		"clear_after": func(v strict.Value) error {
			a.ClearAfter = new(time.Duration)
			return strict.Duration(a.ClearAfter)(v)
		},
		"all_incidents": strict.Bool(&a.AllIncidents),
		"page_url":      strict.Parsed(&a.PageURL, ParseURL),
		"labels":        func(v strict.Value) error { return v.Entries(a.readLabel) },
	})
}

func readEndpoints(to *[]Endpoint) strict.Reader {
	seen := strict.Unique[Endpoint]{}
	read := func(v strict.Value) error {
		var e Endpoint
		if err := e.readWith(v, strict.Fields{}); err != nil {
			return err
		}
		*to = append(*to, e)
		return seen.Add(v, e, "entry")
	}
	return func(v strict.Value) error {
		if v.IsList() || v.IsEmpty() {
			return v.List(read)
		}
		return read(v)
	}
}

func (a *Alerts) readLabel(name string, key, value strict.Value) error {
	switch {
	case !labelName.MatchString(name) || strings.HasPrefix(name, "__"):
		return key.Errorf("%.60q is not a label name: use letters, digits and _, starting with a letter", name)
	case slices.Contains(ownLabels, name):
		return key.Errorf("hopsight sets the label %q itself", name)
	}
	var text string
	err := strict.Text(&text)(value)
	if a.Labels == nil {
		a.Labels = map[string]string{}
	}
	a.Labels[name] = text
	return err
}

// alertsText is an [Alerts] in the shape of its file.
type alertsText struct {
	Alertmanagers []Endpoint        `yaml:"alertmanagers,omitempty"`
	Webhooks      []Endpoint        `yaml:"webhooks,omitempty"`
	For           string            `yaml:"for,omitempty"`
	ClearAfter    string            `yaml:"clear_after,omitempty"`
	AllIncidents  bool              `yaml:"all_incidents,omitempty"`
	PageURL       string            `yaml:"page_url,omitempty"`
	Labels        map[string]string `yaml:"labels,omitempty"`
}

func (a *Alerts) text() alertsText {
	t := alertsText{Alertmanagers: a.Alertmanagers, Webhooks: a.Webhooks, AllIncidents: a.AllIncidents, PageURL: a.PageURL, Labels: a.Labels}
	if a.For != 0 {
		t.For = units.ExactDuration(a.For)
	}
	if a.ClearAfter != nil {
		t.ClearAfter = units.ExactDuration(*a.ClearAfter)
	}
	return t
}
