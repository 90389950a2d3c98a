package main

import (
	"io"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	const pass = `{"Action":"pass","Test":"TestA"}` + "\n"
	skip := func(why string) string {
		return pass + `{"Action":"output","Test":"TestB","Output":"` + why + `"}` + "\n" + `{"Action":"skip","Test":"TestB"}`
	}
	for input, want := range map[string]bool{
		pass:                            true,
		skip("needs data in ../shared"): true,
		skip("needs p4c"):               true,
		pass + `{"Action":"skip"}`:      true, // a package with no tests
		"":                              false,
		skip("needs tshark"):            false,
		skip("--- SKIP: TestB/bmv2"):    false,
		pass + `{"Action":"fail"}`:      false,

		pass + `{"Action":"fail","Test":"TestB"}`: false,
	} {
		if got := judge(strings.NewReader(input), io.Discard); got != want {
			t.Errorf("%s: got %v", input, got)
		}
	}
}
