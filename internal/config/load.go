package config

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// Load reads and checks a file. With no path it returns the zero Config.
func Load(path string) (*Config, error) {
	if path == "" {
		return &Config{}, nil
	}
	root, err := strict.Load(path)
	if err != nil {
		return nil, err
	}
	return read(root)
}

// Parse checks the text of a file. Errors start with name.
func Parse(name string, data []byte) (*Config, error) {
	root, err := strict.Parse(name, data)
	if err != nil {
		return nil, err
	}
	return read(root)
}

func read(root strict.Value) (*Config, error) {
	c := &Config{}
	fields, readAgent := c.fields(), func() error { return nil }
	fields["agent"] = func(v strict.Value) error {
		readAgent = func() error { return c.readAgent(v) }
		return nil
	}
	if err := root.Map(fields); err != nil {
		return nil, err
	}
	if err := readAgent(); err != nil {
		return nil, err
	}
	return c, nil
}

// fields lists the sections of the file. Each is read and written in a
// source file of its own, and has a field in document.
func (c *Config) fields() strict.Fields {
	return strict.Fields{
		"nodes": ReadNodes(&c.Nodes),
		"hosts": ReadHosts(&c.Hosts),
		"slos":  ReadObjectives(&c.Objectives),
		"serve": c.Serve.read,

		"alerts":   c.Alerts.read,
		"influxdb": c.readInfluxDB,
		"mirrors":  c.Mirrors.read,
		"probes":   c.Probes.read,
	}
}

// document is a Config in the shape of its file.
type document struct {
	Nodes   []nodeText      `yaml:"nodes,omitempty"`
	Hosts   []hostText      `yaml:"hosts,omitempty"`
	SLOs    []objectiveText `yaml:"slos,omitempty"`
	Mirrors mirrorsText     `yaml:"mirrors,omitempty"`
	Probes  probesText      `yaml:"probes,omitempty"`
	Agent   agentText       `yaml:"agent,omitempty"`
	Serve   serveText       `yaml:"serve,omitempty"`

	Alerts   alertsText  `yaml:"alerts,omitempty"`
	InfluxDB *influxText `yaml:"influxdb,omitempty"`
}

// YAML returns the text that [Parse] reads as this Config.
func (c *Config) YAML() ([]byte, error) {
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	err := enc.Encode(document{
		Nodes: texts(c.Nodes, Node.text),
		Hosts: texts(c.Hosts, Host.text),
		SLOs:  texts(c.Objectives, objectiveAsText),
		Agent: c.agentAsText(),
		Serve: c.Serve.text(),

		Alerts:   c.Alerts.text(),
		InfluxDB: c.InfluxDB.text(),
		Mirrors:  c.Mirrors.text(),
		Probes:   probesText(c.Probes),
	})
	if err == nil {
		err = enc.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("writing the config: %w", err)
	}
	return out.Bytes(), nil
}

func texts[T, U any](items []T, text func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = text(item)
	}
	return out
}
