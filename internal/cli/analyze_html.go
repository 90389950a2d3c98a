package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// analyzeWithReport analyses the inputs and, if path is not empty, writes their web page there.
func analyzeWithReport(cmd *cobra.Command, inputs []string, o pipeline.Options, path string) (*pipeline.Result, error) {
	if path == "" {
		return pipeline.Analyze(cmd.Context(), inputs, o)
	}
	if err := checkReportPath(path); err != nil {
		return nil, fmt.Errorf("--html %s: %w", path, err)
	}
	service, result, err := offline.Load(cmd.Context(), inputs, o)
	if err != nil {
		return nil, err
	}
	// A report is passed around, so it leaves out the folders.
	names := make([]string, len(inputs))
	for i, input := range inputs {
		if names[i] = filepath.Base(input); input == "-" {
			names[i] = "standard input"
		}
	}
	html, err := page.Report(cmd.Context(), service, names)
	if err == nil {
		err = os.WriteFile(path, html, 0o666)
	}
	if err != nil {
		return nil, fmt.Errorf("--html: %w", err)
	}
	return result, nil
}

// checkReportPath finds mistakes before a long analysis. The worst is
// "--html a.pcap b.pcap", which would write over a capture.
func checkReportPath(path string) error {
	info, err := os.Stat(path)
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case path == "-":
		return errors.New("give a file, such as report.html")
	case err != nil:
		_, err = os.Stat(filepath.Dir(path))
		return err
	case info.IsDir():
		return errors.New("it is a folder")
	case info.Mode().IsRegular() && info.Size() > 0 && ext != ".html" && ext != ".htm":
		return errors.New("it would replace a file that is not named .html")
	}
	return nil
}
