package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// MaxPageBytes is the size past which a page ends with the row that it has begun.
	MaxPageBytes = 1 << 20
	// maxInlineRows is the longest page that is read without leaving the connection's reader.
	maxInlineRows = 256
)

// A Position is a gap in a scan: before the partition Key or, if Bound is set, at that
// bound inside it. The zero Position is the scan's end.
type Position struct {
	Key   row.Key
	Bound []byte
}

// End reports whether p is the end of the scan.
func (p Position) End() bool { return len(p.Key) == 0 }

func (p Position) valid() bool {
	if len(p.Bound) == 0 {
		return p.End() || p.Key.Valid()
	}
	return p.Key.Valid() && row.ValidClustering(p.Bound) && row.IsBound(p.Bound)
}

// Beyond reports whether a scan reaches p only after the entries at key and clustering.
func (p Position) Beyond(key row.Key, clustering []byte, reverse bool) bool {
	if p.End() {
		return true
	}
	if order := bytes.Compare(key, p.Key); order != 0 || len(p.Bound) == 0 {
		return order < 0
	}
	return row.Compare(&row.Entry{Clustering: clustering}, &row.Entry{Clustering: p.Bound}, reverse) < 0
}

// A Page is the beginning of what a replica has of a query, in canonical form.
type Page struct {
	// Partitions have their entries in the order of the scan. One that the page ends in
	// has its range tombstone, if any, closed at Next.
	Partitions []row.Update
	// Next is where the page ends: the replica has nothing else before it.
	Next Position
}

// A PageRequest asks for a page. Replicas that hold the same data and get the same
// request answer with the same bytes.
type PageRequest struct {
	Query row.Query // Limit bounds the rows, dead ones included
	// PurgeBefore is the time before which tombstones may be gone from some replicas, and
	// are therefore left out.
	PurgeBefore int64
	// Patience, if set, is that of a Scan. It is not sent: a peer is timed by whoever asked it.
	Patience time.Duration
}

// canonical opens a query in the form in which replicas compare their data.
func (r *Replica) canonical(ctx context.Context, request *PageRequest) (row.Iterator, error) {
	q := &request.Query
	it, err := r.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	if request.Patience > 0 && !q.Point {
		scan := new(Scan)
		scan.Reset(ctx, it, request.Patience)
		it = scan
	}
	options := row.PurgeOptions{Reverse: q.Reverse, Now: q.Now, Before: request.PurgeBefore}
	if t := r.catalog.Load().schema.Stored(q.Table); t != nil && len(t.Dropped) > 0 {
		options.Dropped = func(id row.ColumnID) bool {
			return slices.ContainsFunc(t.Dropped, func(c schema.DroppedColumn) bool { return c.ID == id })
		}
	}
	return row.Purge(it, options), nil
}

// AppendPage appends an encoded page, and returns where it ends.
func (r *Replica) AppendPage(ctx context.Context, dst []byte, request *PageRequest) ([]byte, Position, error) {
	it, err := r.canonical(ctx, request)
	if err != nil {
		return dst, Position{}, err
	}
	defer it.Close()
	w := pageWriter{page: dst, maxSize: len(dst) + MaxPageBytes, maxRows: request.Query.Limit, reverse: request.Query.Reverse}
	var next Position
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		if w.full() {
			next.Key = bytes.Clone(key)
			break
		}
		if next.Bound = w.addPartition(ctx, key, it); next.Bound != nil {
			next.Key = bytes.Clone(key)
			break
		}
	}
	page := codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(w.page, nil), next.Key), next.Bound)
	return page, next, it.Err()
}

type pageWriter struct {
	page             []byte
	rows             int
	maxRows, maxSize int
	reverse          bool
}

func (w *pageWriter) full() bool { return w.rows >= w.maxRows || len(w.page) >= w.maxSize }

// addPartition returns the bound at which it had to stop, or nil at the partition's end.
func (w *pageWriter) addPartition(ctx context.Context, key row.Key, it row.Iterator) (bound []byte) {
	w.page = append(codec.AppendBytes(w.page, key), 0, 0, 0, 0)
	start, rowsBefore := len(w.page), w.rows
	var last row.Entry // aliases the page
	var open row.Deletion
	for e := it.Next(); e != nil; e = it.Next() {
		if !row.IsHead(e.Clustering) && !bytes.Equal(e.Clustering, last.Clustering) {
			if w.full() && !row.IsHead(last.Clustering) {
				// A bound that the last entry stands on would not be past it.
				if bound = nearBound(e.Clustering, w.reverse); !bytes.Equal(bound, last.Clustering) {
					w.page = appendClosing(w.page, bound, open, w.reverse)
					break
				}
				bound = nil
			}
			if w.rows++; w.rows%maxInlineRows == 0 {
				inline.Leave(ctx)
			}
		}
		if e.Kind() == row.BoundaryEntry {
			open = row.DecodeBoundary(e.Body).Beyond(w.reverse)
		}
		end := len(w.page)
		w.page = row.AppendEntry(w.page, e)
		last.Decode(w.page[end:])
	}
	w.rows = max(w.rows, rowsBefore+1)
	binary.BigEndian.PutUint32(w.page[start-4:], uint32(len(w.page)-start))
	return bound
}

// nearBound returns the last bound that a scan passes before it reaches a clustering.
func nearBound(clustering []byte, reverse bool) []byte {
	switch {
	case row.IsBound(clustering):
		return bytes.Clone(clustering)
	case reverse:
		return row.AppendBound(nil, clustering, row.After)
	}
	return row.AppendBound(nil, clustering, row.Before)
}

// appendClosing appends the boundary that ends the open range tombstone, if any, at bound.
func appendClosing(entries, bound []byte, open row.Deletion, reverse bool) []byte {
	if !open.Exists() {
		return entries
	}
	closing := row.Boundary{Before: open}
	if reverse {
		closing = row.Boundary{After: open}
	}
	return row.AppendEntry(entries, &row.Entry{Clustering: bound, Body: row.AppendBoundary(nil, closing)})
}

// DecodePage decodes and validates a page of a query. The result aliases encoded.
func DecodePage(q *row.Query, encoded []byte) (p Page, err error) {
	r := codec.NewReader(encoded)
	for key := r.Bytes(); len(key) > 0; key = r.Bytes() {
		p.Partitions = append(p.Partitions, row.Update{Table: q.Table, Key: key, Entries: r.Fixed(int(r.Uint32()))})
	}
	p.Next = Position{Key: r.Bytes(), Bound: r.Bytes()}
	if err := cmp.Or(r.Err(), p.validate(q.Reverse)); err != nil {
		return Page{}, fmt.Errorf("a replica's page: %w", err)
	}
	return p, nil
}

func (p *Page) validate(reverse bool) error {
	for i := range p.Partitions {
		if err := p.Partitions[i].Validate(reverse); err != nil {
			return err
		}
		if i > 0 && bytes.Compare(p.Partitions[i-1].Key, p.Partitions[i].Key) >= 0 {
			return fmt.Errorf("%w: partitions are out of order", row.ErrMalformed)
		}
	}
	if !p.Next.valid() {
		return fmt.Errorf("%w: it ends at no position", row.ErrMalformed)
	}
	return nil
}

// Cut ends the page at a position that is not beyond its end.
func (p *Page) Cut(at Position, reverse bool) {
	if p.Next = at; at.End() {
		return
	}
	keep, found := slices.BinarySearchFunc(p.Partitions, at.Key, func(u row.Update, key row.Key) int { return bytes.Compare(u.Key, key) })
	if found && len(at.Bound) > 0 {
		if u := &p.Partitions[keep]; cutEntries(u, at, reverse) {
			keep++
		}
	}
	p.Partitions = p.Partitions[:keep]
}

// cutEntries reports whether any entry is left.
func cutEntries(u *row.Update, at Position, reverse bool) bool {
	var e row.Entry
	var open row.Deletion
	kept := 0
	for rest := u.Entries; len(rest) > 0; kept = len(u.Entries) - len(rest) {
		if rest = e.Decode(rest); !at.Beyond(u.Key, e.Clustering, reverse) {
			break
		}
		if e.Kind() == row.BoundaryEntry {
			open = row.DecodeBoundary(e.Body).Beyond(reverse)
		}
	}
	u.Entries = appendClosing(u.Entries[:kept:kept], at.Bound, open, reverse)
	return kept > 0
}
