package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// MaxPageBytes is the size past which a page ends with the row that it has begun.
	MaxPageBytes = 1 << 20
	// maxInlineRows is the longest page that is read without leaving the connection's reader.
	maxInlineRows = 256
)

// A Page is the beginning of what a replica has of a query, in canonical form.
type Page struct {
	// Partitions have their entries in the order of the scan. One that the page ends in
	// has its range tombstone, if any, closed at Next, or after the row that Next is in.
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
	// RowBytes, if set, ends the page inside a row once it has so much of its elements. It
	// belongs to feature level 2, as does Query.From.
	RowBytes int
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
	return row.Purge(it, r.canonicalOptions(request)), nil
}

func (r *Replica) canonicalOptions(request *PageRequest) row.PurgeOptions {
	q := &request.Query
	options := row.PurgeOptions{Reverse: q.Reverse, Now: q.Now, Before: request.PurgeBefore}
	if t := r.catalog.Load().schema.Stored(q.Table); t != nil && len(t.Dropped) > 0 {
		options.Dropped = t.WasDropped
	}
	return options
}

// AppendPage appends an encoded page, and returns where it ends.
func (r *Replica) AppendPage(ctx context.Context, dst []byte, request *PageRequest) ([]byte, Position, error) {
	if len(request.Query.From.Path) > 0 {
		inline.Leave(ctx)
	}
	it, err := r.canonical(ctx, request)
	if err != nil {
		return dst, Position{}, err
	}
	defer it.Close()
	page, next, err := appendPartitions(ctx, dst, request, it)
	return appendPageEnd(page, next), next, cmp.Or(err, it.Err())
}

// appendPartitions appends as much as fits in a page, and returns where that ends.
func appendPartitions(ctx context.Context, dst []byte, request *PageRequest, it row.Iterator) ([]byte, Position, error) {
	w := pageWriter{page: dst, maxSize: len(dst) + MaxPageBytes, maxRows: request.Query.Limit, reverse: request.Query.Reverse, maxRowBytes: request.RowBytes}
	w.claim = request.Query.Memory.Claim()
	defer w.claim.Release()
	var next Position
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		if w.full() {
			next.Key = bytes.Clone(key)
			break
		}
		next = w.addPartition(ctx, key, it)
		if w.err != nil {
			return dst, Position{}, w.err
		}
		if !next.End() {
			break
		}
	}
	return w.page, next, nil
}

func appendPageEnd(page []byte, next Position) []byte {
	page = codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(page, nil), next.Key), next.Bound)
	if next.InRow() {
		page = codec.AppendBytes(page, next.Path)
	}
	return page
}

type pageWriter struct {
	page             []byte
	rows             int
	maxRows, maxSize int
	reverse          bool
	maxRowBytes      int // zero for no limit
	claim            budget.Claim
	err              error // of the claim
}

func (w *pageWriter) full() bool { return w.rows >= w.maxRows || len(w.page) >= w.maxSize }

// addPartition returns where it had to stop, or the zero Position at the partition's end.
func (w *pageWriter) addPartition(ctx context.Context, key row.Key, it row.Iterator) (next Position) {
	w.page = append(codec.AppendBytes(w.page, key), 0, 0, 0, 0)
	start, rowsBefore := len(w.page), w.rows
	var last row.Entry // aliases the page
	var open row.Deletion
	var elementBytes int // of the last row
	for e := it.Next(); e != nil; e = it.Next() {
		if bytes.Equal(e.Clustering, last.Clustering) {
			if w.maxRowBytes > 0 && elementBytes >= w.maxRowBytes {
				next = Position{Key: bytes.Clone(key), Bound: bytes.Clone(e.Clustering), Path: bytes.Clone(e.Path)}
				break
			}
		} else if !row.IsHead(e.Clustering) {
			if w.full() && !row.IsHead(last.Clustering) {
				// A bound that the last entry stands on would not be past it.
				if bound := nearBound(e.Clustering, w.reverse); !bytes.Equal(bound, last.Clustering) {
					next = Position{Key: bytes.Clone(key), Bound: bound}
					break
				}
			}
			elementBytes = 0
			if w.rows++; w.rows%maxInlineRows == 0 {
				inline.Leave(ctx)
			}
		}
		if e.Kind() == row.BoundaryEntry {
			open = row.DecodeBoundary(e.Body).Beyond(w.reverse)
		}
		end := len(w.page)
		w.err = w.claim.Cover(end + len(e.Body))
		if w.err != nil {
			return Position{}
		}
		w.page = row.AppendEntry(w.page, e)
		last.Decode(w.page[end:])
		if len(e.Path) > 0 {
			elementBytes += len(w.page) - end
		}
	}
	w.page = appendClosing(w.page, next, open, w.reverse)
	w.rows = max(w.rows, rowsBefore+1)
	binary.BigEndian.PutUint32(w.page[start-4:], uint32(len(w.page)-start))
	return next
}

// appendClosing appends the boundary that ends the open range tombstone, if any, where a page ends.
func appendClosing(entries []byte, at Position, open row.Deletion, reverse bool) []byte {
	if !open.Exists() || at.End() {
		return entries
	}
	bound := at.Bound
	if at.InRow() {
		bound = FarBound(at.Bound, reverse)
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
	if r.Len() > 0 {
		p.Next.Path = r.Bytes()
	}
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
	p.Next = at
	if at.End() {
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
		rest = e.Decode(rest)
		if !at.Beyond(PositionOf(u.Key, &e), reverse) {
			break
		}
		if e.Kind() == row.BoundaryEntry {
			open = row.DecodeBoundary(e.Body).Beyond(reverse)
		}
	}
	u.Entries = appendClosing(u.Entries[:kept:kept], at, open, reverse)
	return kept > 0
}
