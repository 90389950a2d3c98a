package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/hopsight/hopsight/internal/cli"
)

// A file has a name with forward slashes.
type file struct {
	name       string
	data       []byte
	executable bool
}

// mode never comes from the disk, where it would depend on the umask.
func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// under returns the files as they are named in a folder.
func under(dir string, files ...file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(dir, files[i].name)
	}
	return files
}

// contents is what goes with the program, in an archive or a package.
type contents struct {
	// manual has the checkout's layout, so that its links hold.
	manual []file
	// setup holds the files in packaging/, by their names there.
	setup                       map[string][]byte
	bash, zsh, fish, powershell []byte
	manPages                    []file
	notices                     []byte
}

func gather(b *build) (c contents, err error) {
	c.manual, err = tracked("README.md", "CONTRIBUTING.md", "docs", "contrib", "examples", "wireshark", ":!*.go")
	if err != nil {
		return c, err
	}
	setup, err := tracked("packaging", "LICENSE", ":!*.go")
	if err != nil {
		return c, err
	}
	c.setup = map[string][]byte{}
	for _, f := range setup {
		c.setup[path.Base(f.name)] = f.data
	}
	if c.notices, err = notices(b); err != nil {
		return c, err
	}
	root := cli.Tree()
	if c.manPages, err = manPages(root, b); err != nil {
		return c, err
	}
	var bash, zsh, fish, powershell bytes.Buffer
	err = errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, true), root.GenPowerShellCompletionWithDesc(&powershell))
	c.bash, c.zsh, c.fish, c.powershell = bash.Bytes(), zsh.Bytes(), fish.Bytes(), powershell.Bytes()
	return c, err
}

// tracked reads the files that git knows, so that no stray file is shipped.
func tracked(patterns ...string) (files []file, err error) {
	names, err := output(nil, "git", append([]string{"ls-files", "-z", "--"}, patterns...)...)
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name: name, data: data})
	}
	return files, nil
}

// manPages writes the help of a command, and of those under it.
func manPages(cmd *cobra.Command, b *build) ([]file, error) {
	var page bytes.Buffer
	cmd.DisableAutoGenTag = true
	header := &doc.GenManHeader{Section: "1", Date: &b.time, Source: "hopsight " + b.version, Manual: "hopsight"}
	if err := doc.GenMan(cmd, header, &page); err != nil {
		return nil, err
	}
	pages := []file{{name: strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1", data: page.Bytes()}}
	for _, sub := range cmd.Commands() {
		if !sub.IsAvailableCommand() {
			continue
		}
		more, err := manPages(sub, b)
		if err != nil {
			return nil, err
		}
		pages = append(pages, more...)
	}
	return pages, nil
}
