package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// A batch is full once it is as large as a part should be, or has so many files or parts.
const (
	maxBatchFiles = 256
	maxBatchParts = 512
)

// A batch is parts from one source that are taken in together.
type batch struct {
	*storage.Intake
	parts []part
}

// A part is tokens of a table, as a source had them at one moment.
type part struct {
	table  row.TableID
	tokens replica.Spans
}

// A puller receives one batch while it takes in the one before.
type puller struct {
	*copier
	source  ring.NodeID
	batch   batch
	intakes *errgroup.Group
}

// pull takes in some extents from a source. If it fails, it keeps the parts that have arrived.
func (c *copier) pull(ctx context.Context, source ring.NodeID, extents []replica.Extent) error {
	intakes, ctx := errgroup.WithContext(ctx)
	intakes.SetLimit(1)
	p := &puller{copier: c, source: source, batch: batch{Intake: c.replica.Store().NewIntake()}, intakes: intakes}
	err := panics.Run(func() error {
		return c.rpc.Source(source, c.state.Epoch).Pull(ctx, extents, func(in *rpc.PartReader) error { return p.receive(ctx, in, extents) })
	})
	p.endBatch(ctx)
	return cmp.Or(intakes.Wait(), err)
}

func (p *puller) receive(ctx context.Context, in *rpc.PartReader, extents []replica.Extent) error {
	for _, extent := range extents {
		for _, table := range extent.Tables {
			for left := extent.Spans; len(left) > 0; {
				tokens, err := p.receivePart(in, table, left)
				if err != nil {
					return err
				}
				left = left.Without(tokens)
				if p.batchIsFull() {
					p.endBatch(ctx)
				}
			}
		}
	}
	return nil
}

// receivePart adds a table's next part to the batch, and returns which of the tokens that are left it covers.
func (p *puller) receivePart(in *rpc.PartReader, table row.TableID, left replica.Spans) (replica.Spans, error) {
	last, err := in.Part(table)
	if err != nil {
		return nil, err
	}
	tokens := left.Intersect(replica.Spans{{First: math.MinInt64, Last: last}})
	if len(tokens) == 0 {
		return nil, codec.ErrMalformed
	}
	for {
		file, err := in.File()
		if err != nil {
			return nil, err
		}
		if file == nil {
			break
		}
		err = p.batch.Receive(table, file.Keep, file.Name, in)
		if _, damaged := errors.AsType[*sstable.CorruptError](err); damaged {
			return nil, fmt.Errorf("%w (the file is on that node)", err)
		}
		if err != nil {
			return nil, err
		}
	}
	p.batch.EndPart()
	p.batch.parts = append(p.batch.parts, part{table, tokens})
	return tokens, nil
}

func (p *puller) batchIsFull() bool {
	files, bytes := p.batch.Size()
	return bytes >= p.replica.Store().PartBytes() || files >= maxBatchFiles || len(p.batch.parts) >= maxBatchParts
}

func (p *puller) endBatch(ctx context.Context) {
	full := p.batch
	p.batch = batch{Intake: p.replica.Store().NewIntake()}
	p.intakes.Go(func() error {
		defer full.Close()
		if len(full.parts) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		return panics.Run(func() error { return p.takeIn(ctx, full) })
	})
}

// takeIn makes a batch part of the replica, and then notes that.
func (p *puller) takeIn(ctx context.Context, b batch) error {
	files, err := b.Orphans()
	if err != nil {
		return err
	}
	if err := p.adoptRounds(ctx, files); err != nil {
		return err
	}
	covered := map[row.TableID]replica.Spans{}
	for _, part := range b.parts {
		covered[part.table] = covered[part.table].Union(part.tokens)
	}
	if err := p.replica.Adopt(ctx, files, covered); err != nil {
		return err
	}
	_, bytes := b.Size()
	p.received.Add(uint64(bytes))
	if err := p.journal.record(ctx, p.notesOf(b.parts, bytes)...); err != nil {
		return err
	}
	p.reportProgress()
	return nil
}

// adoptRounds must come before the files of Paxos state are adopted: a proposal that is stored already is not made pending.
func (p *puller) adoptRounds(ctx context.Context, files map[row.TableID][]storage.Orphan) error {
	for table, orphans := range files {
		if p.state.Schema.Stored(table) != nil {
			continue
		}
		err := p.replica.Store().ScanOrphans(ctx, table, orphans, func(u *row.Update) error { return p.rpc.AdoptRounds(ctx, u) })
		if err != nil && !errors.Is(err, storage.ErrNoTable) {
			return err
		}
	}
	return nil
}

// notesOf makes a note of each extent, so that none is too large for the log.
func (p *puller) notesOf(parts []part, bytes int64) (notes []note) {
	var sole, shared []replica.Extent
	for _, part := range parts {
		only := p.soleTokens(part.table)
		sole = replica.AddExtent(sole, part.table, part.tokens.Intersect(only))
		shared = replica.AddExtent(shared, part.table, part.tokens.Without(only))
	}
	for i := range sole {
		notes = append(notes, note{source: allSources, extents: sole[i : i+1]})
	}
	for i := range shared {
		notes = append(notes, note{source: p.source, extents: shared[i : i+1]})
	}
	notes[0].bytes = bytes
	return notes
}

// soleTokens returns the tokens of a table, or of its Paxos state, that come from one source alone.
func (c *copier) soleTokens(id row.TableID) replica.Spans {
	table := cmp.Or(c.state.Schema.Stored(id), c.state.Schema.Stored(replica.RoundsTable(id)))
	return c.plans[table.Keyspace].sole
}
