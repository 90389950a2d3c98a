package config_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
)

func TestExportSectionsSurviveWriting(t *testing.T) {
	first, err := config.Parse("f", []byte(`
alerts:
  alertmanagers: {url: "http://192.0.2.5:9093", username: me, password_env: PASSWORD}
  webhooks: [{url_file: hook, token_file: token, ca_file: ca.pem}, {url_env: HOOK}]
  for: 2s
  clear_after: 0s
  all_incidents: true
  page_url: https://noc.example
  labels: {site: 1, severity: page}
influxdb: {url: "http://192.0.2.7:8086", database: net, retention_policy: week, flows: false, geant: true, flush_every: 5s, max_queue: 1GB}`))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := first.YAML()
	if second, err := config.Parse("f", text); err != nil || !reflect.DeepEqual(first, second) || *second.Alerts.ClearAfter != 0 || !second.InfluxDB.NoFlows {
		t.Errorf("%v:\n%s", err, text)
	}
}

func TestExportSectionsRefuse(t *testing.T) {
	for text, want := range map[string]string{
		"influxdb: {database: net}":                                     "give one of url",
		"influxdb: {url: 'me:hunter2@db:8086'}":                         "is not an address",
		"influxdb: {url: 'http://me:hunter2@db'}":                       "must not hold a login",
		"influxdb: {url: 'http://db', password: hunter2}":               "password_",
		"influxdb: {url: 'http://db', username: me}":                    "both or neither",
		"influxdb: {url: 'http://db', bucket: b, database: d}":          "give one kind",
		"alerts: {webhooks: ['https://chat.example/hunter2']}":          "such as {url",
		"alerts: {webhooks: [{url_env: A}, {url_env: A}]}":              "duplicate",
		"alerts: {webhooks: {url_env: A, token_env: B, token_file: c}}": "only one of",
		"alerts: {labels: {data-centre: ams}}":                          "not a label name",
		"alerts: {labels: {incident: x}}":                               "itself",
	} {
		_, err := config.Parse("f", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "f line 1") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
