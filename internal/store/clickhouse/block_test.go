package clickhouse

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

// Whatever passes for a block can be read to its last row.
func FuzzBlock(f *testing.F) {
	d := newDraft(Receipt{})
	put(&d, flows, storetest.Batch(0).Flows, 1, 0)
	f.Add(d.blocks[&flows.layout].drain())
	f.Fuzz(func(_ *testing.T, data []byte) {
		b, in := newBlock(flows.fields), bufio.NewReader(bytes.NewReader(data))
		for more, _ := b.readFrom(in); more; more, _ = b.readFrom(in) {
			var row stamped[model.FlowRow]
			for range b.rows {
				flows.fields(b.startRow(), &row)
			}
		}
	})
}
