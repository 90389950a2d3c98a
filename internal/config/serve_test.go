package config

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestServeSectionIsReadAndWrittenBack(t *testing.T) {
	text := []byte(`serve:
  listen: [32766, "[::1]:8090"]
  allow: 192.0.2.0/24
  http: 9000
  http_hosts: [hopsight.example]
  token_file: token
  tls_cert: cert.pem
  tls_key: key.pem
  data: /var/lib/hopsight
  keep: 7d
  keep_fine: 2h
  max_size: 50GB
`)
	want := Serve{
		Listen: []string{":32766", "[::1]:8090"}, Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		HTTP: "127.0.0.1:9000", HTTPHosts: []string{"hopsight.example"}, TokenFile: "token", TLSCert: "cert.pem", TLSKey: "key.pem",
		Data: "/var/lib/hopsight", Keep: 7 * 24 * time.Hour, KeepFine: 2 * time.Hour, MaxSize: 50e9,
	}
	for range 2 {
		c, err := Parse("f", text)
		if err != nil || !reflect.DeepEqual(c.Serve, want) {
			t.Fatalf("%s gives %+v, %v", text, c, err)
		}
		if text, err = c.YAML(); err != nil {
			t.Fatal(err)
		}
	}
	if got := (Serve{}).Over(want); !reflect.DeepEqual(got, want) || (Serve{Data: "d"}).Over(want).Data != "d" {
		t.Errorf("Over gives %+v", got)
	}
}

func TestServeSectionMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"listen: 192.0.2.1": "not an address with a port", "http: localhost:http": "not an address with a port",
		"keep: 30s": "less than 5m", "max_size: 10kB": "less than 10MB", "alow: 10.0.0.0/8": `"allow"`,
	} {
		if _, err := Parse("f", []byte("serve:\n  "+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
