// Command hopsight finds which service-level objective broke, when, at which
// port, and whose traffic did it.
package main

import (
	"context"
	"os"

	"github.com/hopsight/hopsight/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
