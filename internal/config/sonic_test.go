package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
)

func parseBesideSwitch(t *testing.T, node string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	err := os.WriteFile(filepath.Join(dir, "spine2.json"), []byte(`{
		"DEVICE_METADATA": {"localhost": {"hostname": "spine2"}},
		"DTEL": {"SWITCH_ID": {"SWITCH_ID": "202"}},
		"LOOPBACK_INTERFACE": {"Loopback0|192.0.2.2/32": {}},
		"PORT": {"Ethernet48": {"speed": "100000", "lanes": "65,66", "index": "13"}, "Ethernet50": {"lanes": "67,68", "index": "13"}},
		"DEVICE_NEIGHBOR": {"Ethernet48": {"name": "leaf7"}}}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return Parse(filepath.Join(dir, "hopsight.yaml"), []byte("nodes: [{"+node+"}]"))
}

func TestNamesFromConfigDB(t *testing.T) {
	for _, c := range []struct {
		keys string
		port uint32
		want string
	}{
		{"", 48, "spine2 Ethernet48 leaf7"},
		{", port_numbers: lane", 65, "spine2 Ethernet48 leaf7"},
		{", ports: {50: Ethernet48}", 50, "spine2 Ethernet48 leaf7"},
		{", name: top, ports: {48: downlink}", 48, "top downlink leaf7"},
	} {
		cfg, err := parseBesideSwitch(t, "config_db: spine2.json"+c.keys)
		if err != nil {
			t.Fatal(err)
		}
		byAddress, _ := model.ParseNode("192.0.2.2")
		for _, node := range []model.Node{model.NodeID(202), byAddress} {
			l := model.Place{Node: node, Port: c.port}.Label(cfg)
			if got := l.Node + " " + l.Port + " " + l.Next; got != c.want || cfg.PortSpeed(node, c.port) != 100e9 {
				t.Errorf("%s: %s, %+v", c.keys, got, cfg.Nodes)
			}
		}
		text, _ := cfg.YAML()
		if again, err := Parse("elsewhere.yaml", text); err != nil || !reflect.DeepEqual(again.Nodes, cfg.Nodes) {
			t.Errorf("%s does not read back: %v", text, err)
		}
	}
}

func TestConfigDBErrors(t *testing.T) {
	for node, want := range map[string]string{
		"config_db: absent.json":                      "absent.json: ",
		"id: 1, port_numbers: lane":                   "needs config_db",
		"config_db: spine2.json, port_numbers: index": "spine2.json line 5: PORT|Ethernet50: its index gives number 13",
	} {
		if _, err := parseBesideSwitch(t, node); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "hopsight.yaml line 1") {
			t.Errorf("%s: %v", node, err)
		}
	}
}
