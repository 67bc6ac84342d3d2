package storage

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	fileSuffix       = ".sst"
	maxFileNameBytes = 100 // of the part that names the table
)

// rewrite merges and closes the sources, which read the edit's buffers or removed
// files, and adds what is worth keeping to the edit as files of about maxBytes.
// Flushes and compactions both end here, so they purge by the same rule.
func (s *Store) rewrite(ctx context.Context, e *edit, sources []row.Iterator, maxBytes int64) error {
	def := e.table.schema.Load()
	purge := row.PurgeOptions{
		Now:             s.ExpiryTime(),
		Before:          s.purgeBefore(def),
		OldestElsewhere: s.oldestOutside(e),
	}
	if len(def.Dropped) > 0 {
		purge.Dropped = def.WasDropped
	}
	it := row.Purge(&pacer{Iterator: row.Merge(false, sources...), ctx: ctx, store: s, edit: e, logStart: s.Tail()}, purge)
	defer it.Close()

	options := sstable.OptionsFor(def)
	options.MaxSize = maxBytes
	options.Now = s.cfg.Now().Unix()
	for {
		id := s.lastFile.Add(1)
		name := fileName(def, id)
		meta, err := sstable.Write(s.cfg.FS, s.path(tablesDir, name), it, options)
		if err == nil && meta == nil {
			return nil
		}
		var f *file
		if err == nil {
			f, err = s.openFile(id, name)
		}
		if err != nil {
			_ = s.cfg.FS.Remove(s.path(tablesDir, name)) // if it is left, the next start deletes it
			s.discardFiles(e.created)
			e.created = nil
			return err
		}
		f.level = e.level
		e.created = append(e.created, f)
	}
}

// fileName names the table for operators' sake; only the manifest says whose a file is.
func fileName(def *schema.Table, id uint64) string {
	table := strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, def.String())
	return fmt.Sprintf("%.*s-%06d%s", maxFileNameBytes, table, id, fileSuffix)
}

// purgeBefore returns the time before which a table's tombstones have served their purpose.
func (s *Store) purgeBefore(def *schema.Table) int64 {
	before := s.ExpiryTime() - def.Options.GCGraceSeconds
	if s.cfg.PurgeBefore != nil {
		before = min(before, s.cfg.PurgeBefore(def))
	}
	return before
}

// oldestOutside returns the overlap check of an edit: the least timestamp that a
// partition may have in what the edit does not replace. It consults the view of
// the moment, so it sees what is written and flushed during a long compaction.
func (s *Store) oldestOutside(e *edit) func(row.Key) int64 {
	inputs := make(map[*file]bool, len(e.removed))
	for _, f := range e.removed {
		inputs[f] = true
	}
	counters := e.table.schema.Load().IsCounter()
	return func(key row.Key) int64 {
		v := e.table.acquireView()
		if v == nil {
			return math.MinInt64
		}
		defer s.releaseView(v)
		oldest := int64(math.MaxInt64)
		for _, b := range v.buffers {
			if !slices.Contains(e.buffers, b) {
				oldest = min(oldest, b.OldestIn(key))
			}
		}
		for _, r := range v.runs {
			if f := r.candidate(key); f != nil && !inputs[f] && f.meta.MinTimestamp < oldest && f.MayContain(s.ctx, key) {
				oldest = f.meta.MinTimestamp
			}
		}
		if counters && oldest != math.MaxInt64 {
			return math.MinInt64 // a counter's tombstone wins whatever the timestamps
		}
		return oldest
	}
}

const (
	// paceBytes is how much a rewrite reads between looks at the world: about a millisecond's work.
	paceBytes = 256 << 10
	pacePause = time.Millisecond
	// entryCostBytes stands for the work that an entry takes whatever its size.
	entryCostBytes = 32
	// paceLead is how many times faster than clients write a compaction must be reading
	// to afford a pause, since each byte that they write is compacted several times.
	paceLead = 8
)

// A pacer passes a rewrite's input through. It ends the rewrite when that is no
// longer wanted, and makes a compaction give way to the table's clients.
type pacer struct {
	row.Iterator
	ctx      context.Context //nolint:containedctx // lives for one rewrite
	store    *Store
	edit     *edit
	logStart Position
	read     int64 // bytes in all
	pausedAt int64 // bytes read at the last pause
	activity uint64
	err      error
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

// pause makes a compaction sleep if clients have been active and it is keeping up.
// Merely yielding would not do: the scheduler polls the network only when idle.
func (p *pacer) pause() error {
	t := p.edit.table
	if t.dropped.Load() {
		return ErrNoTable
	}
	before, tail := p.activity, p.store.Tail()
	p.activity = uint64(tail) + uint64(t.counts.reads())
	keepingUp := t.loadBacklog() == 0 && p.read > paceLead*int64(tail-p.logStart)
	if isFlush := len(p.edit.buffers) > 0; !isFlush && keepingUp && p.activity != before {
		return wait.Sleep(p.ctx, pacePause)
	}
	return context.Cause(p.ctx)
}

func (p *pacer) Err() error {
	if p.err != nil {
		return p.err
	}
	return p.Iterator.Err()
}

func bytesOf(files []*file) (bytes int64) {
	for _, f := range files {
		bytes += f.meta.Size
	}
	return bytes
}
