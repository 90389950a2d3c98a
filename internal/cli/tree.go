package cli

import "github.com/spf13/cobra"

// Tree returns new copies of the commands, so that a command line can be
// checked without being run.
func Tree() *cobra.Command { return newRoot() }
