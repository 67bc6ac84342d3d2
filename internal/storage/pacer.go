package storage

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// paceBytes is how much a rewrite reads between looks at the world: about a millisecond's work.
	paceBytes = 256 << 10
	pacePause = 2 * time.Millisecond
	// entryCostBytes stands for the work that an entry takes whatever its size.
	entryCostBytes = 32
	// deepBacklog is the backlog at which even a narrow merge hurries.
	deepBacklog = 0.25
)

// A pacer passes a rewrite's input through. It ends the rewrite when that is no
// longer wanted, and makes a compaction give way to the table's clients.
type pacer struct {
	row.Iterator
	ctx      context.Context //nolint:containedctx // lives for one rewrite
	store    *Store
	edit     *edit
	read     int64 // bytes in all
	pausedAt int64 // bytes read at the last pause
	activity uint64
	err      error
}

func (s *Store) paced(ctx context.Context, e *edit, it row.Iterator) *pacer {
	return &pacer{Iterator: it, ctx: ctx, store: s, edit: e}
}

func (p *pacer) NextPartition() row.Key {
	if p.err != nil {
		return nil
	}
	return p.Iterator.NextPartition()
}

func (p *pacer) Next() *row.Entry {
	if p.read-p.pausedAt >= paceBytes {
		p.pausedAt = p.read
		p.err = p.pause()
	}
	if p.err != nil {
		return nil
	}
	e := p.Iterator.Next()
	if e != nil {
		p.read += int64(entryCostBytes + len(e.Clustering) + len(e.Path) + len(e.Body))
	}
	return e
}

// pause makes a compaction sleep if clients have been active and it is not urgent.
// Merely yielding would not do: the scheduler polls the network only when idle.
// Under heavy writes it so falls behind until its merges are wide, which rewrites each byte less often.
func (p *pacer) pause() error {
	t := p.edit.table
	if t.dropped.Load() {
		return ErrNoTable
	}
	if p.edit.isOvertaken() {
		return errOvertaken
	}
	before := p.activity
	p.activity = uint64(p.store.Tail()) + uint64(t.counts.reads())
	if !p.isUrgent() && p.activity != before {
		return wait.Sleep(p.ctx, pacePause)
	}
	return context.Cause(p.ctx)
}

// isUrgent reports whether writers are waiting for this rewrite, or soon will be.
func (p *pacer) isUrgent() bool {
	if isFlush := len(p.edit.buffers) > 0; isFlush || p.store.loadDiskPressure() > 0 {
		return true
	}
	backlog := p.edit.table.loadBacklog()
	if isNarrow(p.edit.removed) {
		return backlog >= deepBacklog
	}
	return backlog > 0
}

func (p *pacer) Err() error {
	if p.err != nil {
		return p.err
	}
	return p.Iterator.Err()
}
