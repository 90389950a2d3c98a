package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

// Role is one process's part in a deployment of several. The zero Role does everything.
type Role string

// The roles.
const (
	CollectorRole  Role = "collector"
	AnalyzerRole   Role = "analyzer"
	ReshufflerRole Role = "reshuffler"
)

// Cluster is the keys of the "serve" section for going past one machine.
type Cluster struct {
	// Store is a ClickHouse URL.
	Store string
	Role  Role
	// Name is a collector's.
	Name string
	// Collectors and DeadAfter are a reshuffler's.
	Collectors []string
	DeadAfter  time.Duration
	// Wait and Retired are the analyzer's.
	Wait    time.Duration
	Retired []string
}

func (c Cluster) over(base Cluster) Cluster {
	return Cluster{
		Store: cmp.Or(c.Store, base.Store), Role: cmp.Or(c.Role, base.Role), Name: cmp.Or(c.Name, base.Name),
		Collectors: orList(c.Collectors, base.Collectors), DeadAfter: cmp.Or(c.DeadAfter, base.DeadAfter),
		Wait: cmp.Or(c.Wait, base.Wait), Retired: orList(c.Retired, base.Retired),
	}
}

// ParseRole reads a role.
func ParseRole(text string) (Role, error) {
	switch role := Role(strings.ToLower(text)); role {
	case CollectorRole, AnalyzerRole, ReshufflerRole:
		return role, nil
	}
	return "", fmt.Errorf("%q is not collector, analyzer or reshuffler", text)
}

// ParseCollectorName reads the name by which the analyzer knows a collector.
func ParseCollectorName(text string) (string, error) {
	if text == "" || len(text) > 200 || model.Printable(text) != text {
		return "", fmt.Errorf("%q is not a name of 1 to 200 printable characters", text)
	}
	return text, nil
}

// ParseCollectors reads UDP addresses with commas between them.
func ParseCollectors(text string) (all []string, err error) {
	for one := range strings.SplitSeq(text, ",") {
		if one, err = parseCollector(strings.TrimSpace(one)); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, nil
}

// ParsePatience reads how long a collector is waited for.
func ParsePatience(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < 2*time.Second || d > time.Hour) {
		err = fmt.Errorf("%q is not from 2s to 1h", text)
	}
	return d, err
}

// with adds the cluster's keys to others.
func (c *Cluster) with(fields strict.Fields) strict.Fields {
	fields["store"], fields["role"], fields["name"] = strict.Text(&c.Store), strict.Parsed(&c.Role, ParseRole), strict.Parsed(&c.Name, ParseCollectorName)
	fields["collectors"], fields["dead_after"] = oneOrMore(&c.Collectors, parseCollector), strict.Parsed(&c.DeadAfter, ParsePatience)
	fields["wait"], fields["retired"] = strict.Parsed(&c.Wait, ParsePatience), oneOrMore(&c.Retired, ParseCollectorName)
	return fields
}

// clusterText is a [Cluster] in the shape of its file.
type clusterText struct {
	Store      string   `yaml:"store,omitempty"`
	Role       Role     `yaml:"role,omitempty"`
	Name       string   `yaml:"name,omitempty"`
	Collectors []string `yaml:"collectors,flow,omitempty"`
	DeadAfter  string   `yaml:"dead_after,omitempty"`
	Wait       string   `yaml:"wait,omitempty"`
	Retired    []string `yaml:"retired,flow,omitempty"`
}

func (c *Cluster) text() clusterText {
	t := clusterText{Store: c.Store, Role: c.Role, Name: c.Name, Collectors: c.Collectors, Retired: c.Retired}
	if c.DeadAfter != 0 {
		t.DeadAfter = units.ExactDuration(c.DeadAfter)
	}
	if c.Wait != 0 {
		t.Wait = units.ExactDuration(c.Wait)
	}
	return t
}
