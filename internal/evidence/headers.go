package evidence

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Headers returns a pcap file with a frame for each journey that has headers,
// and how many those are. The journeys come newest first, and the frames oldest first.
func Headers(journeys []query.Journey) (pcap []byte, frames int, err error) {
	var out bytes.Buffer
	w := source.NewWriter(&out)
	for _, j := range slices.Backward(journeys) {
		header, err := hex.DecodeString(j.Header)
		if err != nil {
			return nil, 0, fmt.Errorf("the headers of a packet of %s: %w", j.Flow.String(), err)
		}
		if len(header) == 0 {
			continue
		}
		// With its true length, a reader takes the frame for cut short and not for broken.
		var p packet.Packet
		_ = p.ParseEthernet(header)
		if err := w.WriteCut(j.Time, header, p.IPAt+p.Length); err != nil {
			return nil, 0, err
		}
		frames++
	}
	err = w.Flush()
	return out.Bytes(), frames, err
}
