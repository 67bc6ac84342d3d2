package restore

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

const trimCacheBytes = 1 << 20

// foreignRanges returns the keys of a keyspace of which a node was no replica at the time of the backup.
func (p *Point) foreignRanges(keyspace string, node ring.NodeID) (foreign []row.KeyRange) {
	placement := p.taken.Placement(keyspace)
	if placement == nil {
		return nil
	}
	var spans []replica.Span
	for _, r := range placement.Ranges() {
		last := len(spans) - 1
		switch {
		case slices.Contains(r.Write, node) || len(r.Write) == 0:
		case last >= 0 && spans[last].Last == r.Range.Start:
			spans[last].Last = r.Range.End
		default:
			spans = append(spans, replica.Span{First: r.Range.Start + 1, Last: r.Range.End})
		}
	}
	for _, span := range spans {
		foreign = append(foreign, span.Keys())
	}
	return foreign
}

// trim takes foreign ranges out of an SSTable, and reports whether the file is left. A
// node that was down when a move ended has them until it has cleaned up. They are stale:
// their replicas may since have deleted rows, and purged the tombstones.
func trim(ctx context.Context, fs vfs.FS, path string, t *schema.Table, foreign []row.KeyRange) (left bool, err error) {
	f, err := sstable.Open(fs, path, sstable.NewCache(trimCacheBytes))
	if err != nil {
		return false, err
	}
	if stale, err := holdsAny(f, foreign); !stale || err != nil {
		return true, errors.Join(err, f.Close())
	}
	kept := &without{Iterator: f.Stream(row.KeyRange{}), ctx: ctx, ranges: foreign}
	options := sstable.OptionsFor(t)
	options.Now = f.Metadata().Created
	options.NewFormat = f.Metadata().NewFormat
	written, err := sstable.Write(fs, path+vfs.TempSuffix, kept, options)
	kept.Close()
	err = errors.Join(err, f.Close())
	if err != nil {
		return false, err
	}
	if written == nil {
		return false, fs.Remove(path)
	}
	return true, fs.Rename(path+vfs.TempSuffix, path)
}

func holdsAny(f *sstable.Reader, ranges []row.KeyRange) (bool, error) {
	for _, keys := range ranges {
		it := f.Stream(keys)
		found := it.NextPartition() != nil
		err := it.Err()
		it.Close()
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// without skips the partitions in some ranges, which are in order.
type without struct {
	row.Iterator
	ctx    context.Context
	ranges []row.KeyRange
}

func (w *without) NextPartition() row.Key {
	for w.ctx.Err() == nil {
		key := w.Iterator.NextPartition()
		if key == nil {
			break
		}
		for len(w.ranges) > 0 && !w.ranges[0].Reaches(key) {
			w.ranges = w.ranges[1:]
		}
		if len(w.ranges) == 0 || !w.ranges[0].Contains(key) {
			return key
		}
	}
	return nil
}

func (w *without) Err() error { return errors.Join(w.Iterator.Err(), w.ctx.Err()) }
