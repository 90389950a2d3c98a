package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/evidence"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// exportHeaders writes the journeys' headers to a file that does not exist yet,
// so that a slip cannot overwrite the capture being read.
func exportHeaders(cmd *cobra.Command, path string, found *query.Journeys) error {
	pcap, frames, err := evidence.Headers(found.Journeys)
	if err != nil {
		return err
	}
	if frames == 0 {
		return fmt.Errorf("--pcap: nothing to write: %s matched, and headers are kept only of mirrored packets", model.Plural(found.Page.Total, "kept packet"))
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640) //nolint:gosec // evidence is for the team
	if err != nil {
		return fmt.Errorf("--pcap: %w", err)
	}
	_, err = f.Write(pcap)
	if err = errors.Join(err, f.Close()); err != nil {
		return fmt.Errorf("--pcap: %w", err)
	}
	cmd.PrintErrf("Wrote the headers of %s, of %s that matched, to %s\n", model.Plural(frames, "packet"), model.FormatCount(found.Page.Total), path)
	return nil
}
