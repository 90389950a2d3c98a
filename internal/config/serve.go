package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/units"
)

// Serve is the "serve" section. A zero field takes its default.
type Serve struct {
	// Listen is the UDP addresses that take reports.
	Listen []string
	// Allow is the networks that senders must be in. Empty allows all.
	Allow []netip.Prefix
	// XDP is the device to take reports from ahead of the sockets.
	XDP string
	// MaxMemory is the limit on the process, in bytes.
	MaxMemory int64

	HTTP string
	// HTTPHosts is the names by which clients may call the server.
	HTTPHosts       []string
	TokenFile       string
	TLSCert, TLSKey string

	// Data is the folder of the history.
	Data           string
	Keep, KeepFine time.Duration
	MaxSize        int64

	Cluster
}

// Over returns s with its unset fields taken from base.
func (s Serve) Over(base Serve) Serve {
	return Serve{
		Listen: orList(s.Listen, base.Listen), Allow: orList(s.Allow, base.Allow),
		HTTP: cmp.Or(s.HTTP, base.HTTP), HTTPHosts: orList(s.HTTPHosts, base.HTTPHosts),
		TokenFile: cmp.Or(s.TokenFile, base.TokenFile),
		TLSCert:   cmp.Or(s.TLSCert, base.TLSCert), TLSKey: cmp.Or(s.TLSKey, base.TLSKey),
		Data: cmp.Or(s.Data, base.Data), Keep: cmp.Or(s.Keep, base.Keep), KeepFine: cmp.Or(s.KeepFine, base.KeepFine),
		MaxSize: cmp.Or(s.MaxSize, base.MaxSize), XDP: cmp.Or(s.XDP, base.XDP), MaxMemory: cmp.Or(s.MaxMemory, base.MaxMemory),
		Cluster: s.over(base.Cluster),
	}
}

func orList[T any](first, second []T) []T {
	if len(first) > 0 {
		return first
	}
	return second
}

func (s *Serve) read(v strict.Value) error {
	return v.Map(s.with(strict.Fields{
		"listen":     oneOrMore(&s.Listen, ParseListen),
		"allow":      oneOrMore(&s.Allow, strict.ParsePrefix),
		"xdp":        strict.Text(&s.XDP),
		"max_memory": strict.Parsed(&s.MaxMemory, ParseMaxMemory),
		"http":       strict.Parsed(&s.HTTP, ParseHTTP),
		"http_hosts": oneOrMore(&s.HTTPHosts, func(name string) (string, error) { return name, nil }),
		"token_file": strict.Text(&s.TokenFile),
		"tls_cert":   strict.Text(&s.TLSCert),
		"tls_key":    strict.Text(&s.TLSKey),
		"data":       strict.Text(&s.Data),
		"keep":       strict.Parsed(&s.Keep, ParseKeep),
		"keep_fine":  strict.Parsed(&s.KeepFine, ParseKeep),
		"max_size":   strict.Parsed(&s.MaxSize, ParseMaxSize),
	}))
}

// oneOrMore reads a list, or its only item without the brackets.
func oneOrMore[T any](to *[]T, parse func(string) (T, error)) strict.Reader {
	return func(v strict.Value) error {
		if v.IsList() || v.IsEmpty() {
			return strict.Each(to, func(v strict.Value, item *T) error { return strict.Parsed(item, parse)(v) })(v)
		}
		*to = make([]T, 1)
		return strict.Parsed(&(*to)[0], parse)(v)
	}
}

// ParseListen reads an address for reports. A bare port is on every interface.
func ParseListen(text string) (string, error) { return parseAddress(text, "") }

// ParseHTTP reads an address for the API. A bare port is on loopback.
func ParseHTTP(text string) (string, error) { return parseAddress(text, "127.0.0.1") }

func parseAddress(text, defaultHost string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = defaultHost, text
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("%q is not an address with a port, such as 192.0.2.10:32766, [::1]:32766 or :32766", text)
	}
	return net.JoinHostPort(host, port), nil
}

// ParseKeep reads how long history is kept. The floor leaves time for late
// reports, and for an incident to claim the rows around it.
func ParseKeep(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && d < 5*time.Minute {
		err = fmt.Errorf("%q is less than 5m", text)
	}
	return d, err
}

// ParseMaxSize reads the limit on the data folder.
func ParseMaxSize(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err == nil && size < 10_000_000 {
		err = fmt.Errorf("%q is less than 10MB", text)
	}
	return size, err
}

// ParseMaxMemory reads the limit on the collector's memory.
func ParseMaxMemory(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err == nil && size < 256_000_000 {
		err = fmt.Errorf("%q is less than 256MB", text)
	}
	return size, err
}

// serveText is a [Serve] in the shape of its file.
type serveText struct {
	Listen    []string `yaml:"listen,flow,omitempty"`
	Allow     []string `yaml:"allow,flow,omitempty"`
	XDP       string   `yaml:"xdp,omitempty"`
	MaxMemory string   `yaml:"max_memory,omitempty"`
	HTTP      string   `yaml:"http,omitempty"`
	HTTPHosts []string `yaml:"http_hosts,flow,omitempty"`
	TokenFile string   `yaml:"token_file,omitempty"`
	TLSCert   string   `yaml:"tls_cert,omitempty"`
	TLSKey    string   `yaml:"tls_key,omitempty"`
	Data      string   `yaml:"data,omitempty"`
	Keep      string   `yaml:"keep,omitempty"`
	KeepFine  string   `yaml:"keep_fine,omitempty"`
	MaxSize   string   `yaml:"max_size,omitempty"`

	Cluster clusterText `yaml:",inline"`
}

func (s *Serve) text() serveText {
	t := serveText{
		Listen: s.Listen, Allow: texts(s.Allow, netip.Prefix.String), HTTP: s.HTTP, HTTPHosts: s.HTTPHosts,
		TokenFile: s.TokenFile, TLSCert: s.TLSCert, TLSKey: s.TLSKey, Data: s.Data, XDP: s.XDP, Cluster: s.Cluster.text(),
	}
	if s.MaxMemory != 0 {
		t.MaxMemory = strconv.FormatInt(s.MaxMemory, 10) + "B"
	}
	if s.Keep != 0 {
		t.Keep = units.ExactDuration(s.Keep)
	}
	if s.KeepFine != 0 {
		t.KeepFine = units.ExactDuration(s.KeepFine)
	}
	if s.MaxSize != 0 {
		t.MaxSize = strconv.FormatInt(s.MaxSize, 10) + "B"
	}
	return t
}
