package testenv

import (
	"encoding/hex"
	"strings"
)

// Hex returns the bytes of a fixture written in hexadecimal, with any spacing.
func Hex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}
