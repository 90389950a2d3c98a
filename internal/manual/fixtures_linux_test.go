package manual_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// makeFixtures fills a folder with the files that the manual supposes its
// reader to have: those in testdata, some of the checkout, and a few made here.
func makeFixtures(t *testing.T, binary string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	for _, name := range []string{"contrib", "examples", "wireshark"} {
		check(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(testenv.Checkout(t, name))))
	}
	for _, call := range [][]string{
		{binary, "sim", "incast", "--out", "."}, // reports.pcap and hopsight.yaml
		{testenv.Program(t, "openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost", "-keyout", "key.pem", "-out", "cert.pem"},
	} {
		cmd := exec.CommandContext(t.Context(), call[0], call[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", call, err, out)
		}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(contents("testdata/export.lp")))
	check(t, errors.Join(err, w.Close(), os.WriteFile(filepath.Join(dir, "export.lp.gz"), packed.Bytes(), 0o600)))
	return dir
}
