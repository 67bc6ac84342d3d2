package storage

import (
	"bytes"
	"context"
	"math"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// A reader is an open SSTable, or one that is unreadable.
type reader interface {
	Metadata() *sstable.Metadata
	MayContain(context.Context, row.Key) bool
	Cursor(context.Context, *row.Query) row.Cursor
	RangeCursor(context.Context, row.KeyRange) row.Cursor
	Stream(row.KeyRange) row.Cursor
	Close() error
}

// unreadable stands in for an SSTable too damaged to open. It might hold anything,
// so until it is scrubbed every read of its table fails and no tombstone is purged.
// The node's other tables are served as usual.
type unreadable struct{ err error }

func (unreadable) Metadata() *sstable.Metadata {
	const longerThanAnyKey = 1 << 17
	return &sstable.Metadata{
		Last:         bytes.Repeat([]byte{0xff}, longerThanAnyKey),
		HasHead:      true,
		MinTimestamp: math.MinInt64,
		MaxTimestamp: math.MaxInt64,
		MaxExpiry:    math.MaxInt64,
	}
}

func (unreadable) MayContain(context.Context, row.Key) bool               { return true }
func (u unreadable) Cursor(context.Context, *row.Query) row.Cursor        { return u.failed() }
func (u unreadable) RangeCursor(context.Context, row.KeyRange) row.Cursor { return u.failed() }
func (u unreadable) Stream(row.KeyRange) row.Cursor                       { return u.failed() }
func (unreadable) Close() error                                           { return nil }

func (u unreadable) failed() row.Cursor { return failedCursor{row.Partitions(nil), u.err} }

type failedCursor struct {
	row.Cursor
	err error
}

func (c failedCursor) Err() error { return c.err }
