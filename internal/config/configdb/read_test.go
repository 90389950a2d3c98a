package configdb

import (
	"reflect"
	"strings"
	"testing"
)

func TestNestedAndFlatReadAlike(t *testing.T) {
	want := map[string]Table{
		ACLTable: {"T": {"type": "MIRROR", "ports": []any{"Ethernet0", "Ethernet4"}}},
		"X":      {"a|b": {}},
	}
	for _, text := range []string{
		"\ufeff{\r\n" + `"ACL_TABLE": {"T": {"type": "MIRROR", "ports": ["Ethernet0", "Ethernet4"]}}, "X": {"a|b": {}}}`,
		"{\n" + `"ACL_TABLE|T": {"type": "MIRROR", "ports@": "Ethernet0,Ethernet4"}, "X|a|b": {"NULL": "NULL"}}`,
		"\n{" + `"ACL_TABLE|T": {"type": "hash", "value": {"type": "MIRROR", "ports@": "Ethernet0,Ethernet4"}}, "X|a|b": {},
		 "CONFIG_DB_INITIALIZED": {"type": "string", "value": "1"}}`,
	} {
		db, err := Parse("f", []byte(text))
		if err != nil || !reflect.DeepEqual(db.Tables, want) || db.Line(ACLTable, "T") != 2 {
			t.Errorf("%s: %+v, %v", text, db, err)
		}
	}
}

func TestBadInputNamesThePlace(t *testing.T) {
	for text, want := range map[string]string{
		" ":                                      "f: the file is empty",
		"{\n \"PORT\": {},\n}":                   "f line 3 column 1: not valid JSON: a comma before",
		"{\n \"PORT\": {":                        "f line 2 column 10: not valid JSON: the file ends early",
		"{\n // ports\n}":                        "f line 2 column 2: not valid JSON: JSON has no comments",
		"{}\n{}":                                 "f line 2 column 1",
		"{\"PORT\":\n{\"\xe9\": {}}}":            "f line 2: not valid UTF-8",
		"7":                                      "f line 1: expected an object of tables",
		`{"name": "x"}`:                          "f line 1: not a SONiC configuration",
		`{"asic0": {"PORT": {}}}`:                "multi-ASIC",
		"{\n\"DTEL\": []}":                       "f line 2: DTEL: expected an object",
		"{\"DTEL\": {\n\"POSTCARD\": true}}":     "f line 2: DTEL|POSTCARD: expected an object of fields",
		"{\"ACL_RULE\": {\"T\": {\n\"r\": {}}}}": `f line 2: ACL_RULE|T: field "r" holds an object`,
		"[1]":                                    "f: not a JSON patch",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}
