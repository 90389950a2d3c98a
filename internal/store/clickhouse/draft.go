package clickhouse

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// maxDraftBytes keeps a batch well under the million rows that a server stores as one.
const maxDraftBytes = 16 << 20

// draft is the batch being gathered.
type draft struct {
	Receipt
	blocks map[*layout]*block
	// ticked says that the clock has been told since the last batch.
	ticked bool
	share  Share
	// rounds is how many it has been open for.
	rounds int
}

// batch is a draft that has been sealed. Its exported fields are the spool's format.
type batch struct {
	Receipt Receipt
	// Host is the shard that it goes to, which must be the same at every attempt.
	Host              string
	Records, Verdicts []piece
}

// piece is one table's part of a batch.
type piece struct {
	Table, Columns string
	Data           []byte
}

func newPiece(table string, b *block) piece {
	return piece{table, strings.Join(b.names(), ", "), b.drain()}
}

func (b *batch) size() (bytes int64) {
	const overhead = 512
	for _, p := range slices.Concat(b.Records, b.Verdicts) {
		bytes += int64(len(p.Data))
	}
	return bytes + overhead
}

func newDraft(r Receipt) draft { return draft{Receipt: r, blocks: map[*layout]*block{}} }

func put[T any](d *draft, t *table[T], rows []T, tick model.Time, seq uint64) {
	b := d.blocks[&t.layout]
	if b == nil {
		b = newBlock(t.fields)
		d.blocks[&t.layout] = b
	}
	for i := range rows {
		s := stamp{d.Writer, d.Batch, seq + uint64(i), tick}
		s.fields(b.startRow())
		t.record(b, &rows[i])
	}
	b.rows += len(rows)
}

func putRecords[T any](d *draft, t *table[T], rows []T, tick model.Time, span func(*T) model.Span) {
	put(d, t, rows, tick, d.Records)
	for i := range rows {
		d.Rows = d.Rows.Union(span(&rows[i]))
	}
	d.Records += uint64(len(rows))
}

// Append implements [store.Writer].
func (s *Store) Append(b *model.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &s.draft
	first := d.Batch == 0 && !d.ticked
	if d.Began == 0 {
		d.Began, d.Clock = b.Now, model.Span{Start: b.Now, End: b.Now}
	}
	d.Clock, d.ticked = model.Span{Start: min(d.Clock.Start, b.Now), End: max(d.Clock.End, b.Now)}, true
	putRecords(d, flows, b.Flows, b.Now, func(r *model.FlowRow) model.Span { return r.Span })
	putRecords(d, ports, b.Ports, b.Now, func(r *model.PortRow) model.Span { return r.Span })
	putRecords(d, events, b.Events, b.Now, func(e *model.Event) model.Span { return e.Span })
	putRecords(d, journeys, b.Journeys, b.Now, func(j *model.Journey) model.Span { return model.Span{Start: j.Time, End: j.Time} })
	putRecords(d, coverage, b.Coverage, b.Now, func(c *model.Coverage) model.Span { return c.Span })
	// A collector's first batch goes at once, so that the analyzer waits for the next.
	if first && d.Name != "" || d.size() >= maxDraftBytes {
		s.seal()
	}
	return nil
}

// PutWindow implements [store.Writer].
func (s *Store) PutWindow(w model.Window) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	put(&s.draft, windows, []model.Window{w}, w.End, s.nextVersion())
	return nil
}

// PutIncident implements [store.Writer].
func (s *Store) PutIncident(in model.Incident) error {
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	put(&s.draft, incidents, []storedIncident{{in.Span, in.ID, string(data)}}, in.End, s.nextVersion())
	return nil
}

// SetShare says which part of the telemetry the rows from now on speak for.
func (s *Store) SetShare(share Share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &s.draft
	unsettled := d.Unsettled || share.Unsettled
	d.share, d.Share = share, share
	d.Unsettled = unsettled
}

func (d *draft) size() (bytes int) {
	for _, b := range d.blocks {
		bytes += b.size()
	}
	return bytes
}

// finish makes the draft a writer's last.
func (d *draft) finish() {
	if d.Began != 0 {
		d.Clock.End++
		d.Last, d.ticked = true, true
	}
}

func (d *draft) pieces(tables []*layout) (all []piece) {
	for _, l := range tables {
		if b := d.blocks[l]; b != nil && b.rows > 0 {
			all = append(all, newPiece(l.name, b))
		}
	}
	return all
}

// seal moves the draft to the spool. The caller holds s.mu.
func (s *Store) seal() {
	d := &s.draft
	d.rounds = 0
	b := &batch{Records: d.pieces(recordTables), Verdicts: d.pieces(verdictTables)}
	if d.ticked {
		b.Receipt, b.Host = d.Receipt, s.shards[(d.Writer+d.Batch)%uint64(len(s.shards))].host
		d.Batch, d.Clock.Start, d.Rows, d.Records, d.Share, d.ticked = d.Batch+1, d.Clock.End, model.Span{}, 0, d.share, false
	} else if b.Verdicts == nil {
		return
	}
	s.spool.add(b)
	select {
	case s.sealed <- struct{}{}:
	default:
	}
}

func (s *Store) keepSealing(ctx context.Context) {
	for {
		if pause(ctx, cmp.Or(s.options.FlushEvery, DefaultFlushEvery)); ctx.Err() != nil {
			return
		}
		s.round()
	}
}

// round seals the draft. A server's work goes by inserts more than by rows, so
// while batches wait they are made larger, or a slow one would never catch up.
func (s *Store) round() {
	const behind, maxRounds = 2, 5
	s.spool.save() // whatever is still there has waited a whole round
	waiting := s.spool.backlog().Batches
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draft.rounds++; waiting < behind || s.draft.rounds >= maxRounds {
		s.seal()
	}
}
