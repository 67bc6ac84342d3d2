package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// appendLinger lets a burst of records for an idle shard share its first round.
	appendLinger = 10 * time.Millisecond
	// appendPace is the least time between two of a node's batches for one shard.
	appendPace = 50 * time.Millisecond
	// ownRecordsPatience is how long a reader of a shard waits for this node's batches.
	ownRecordsPatience = time.Second
	// maxStalledRounds is how many rounds in a row may take none of a batch's items further.
	maxStalledRounds = 4
	// After a round has failed, the next proposes this part of its bytes, but at least minRoundBytes.
	// After one has succeeded, the next proposes twice as much.
	shrinkFactor  = 16
	minRoundBytes = 256
	// recordOverhead is about what a record's row and its mark take besides their values.
	recordOverhead = 96

	// unknownVersion is the previous version of a record that does not know it. No mark reaches it.
	unknownVersion = math.MaxInt64
)

var errAppendStalled = errors.New("the earlier records of an item could not be found")

type shardID struct {
	stream row.TableID
	number int
}

// A versionedRecord is an encoded record of the change that gave an item a version.
type versionedRecord struct {
	version int64
	// previous is a version after which the item has no record before this one.
	previous int64
	record   []byte
}

// A pendingRecord waits for its shard's next batch.
type pendingRecord struct {
	versionedRecord
	message *handoff.Message
	mark    []byte // the clustering of its item's
	end     func(error)
}

func (r pendingRecord) size() int { return len(r.record) + len(r.mark) + recordOverhead }

// An itemLog is one item's part of a batch.
type itemLog struct {
	pending []pendingRecord // in order of version; never empty while the item is in its batch
	// next is what to append, in order. It may have other writers' records too.
	next []versionedRecord
	// mark is the version of the item's latest record in the shard, as far as is known.
	mark int64
}

func (l *itemLog) markClustering() []byte { return l.pending[0].mark }

// blocked reports whether the record after the mark is not at hand.
func (l *itemLog) blocked() bool {
	i := slices.IndexFunc(l.next, func(r versionedRecord) bool { return r.version > l.mark })
	return i < 0 || l.next[i].previous > l.mark
}

// An appender appends a batch of records to a shard, each once, and after all earlier ones of its item.
//
// A round is one compare-and-set, which reads the shard's count and the items' marks. A record at
// or below its mark is a duplicate. One whose previous version is the mark is next. Any other may
// have earlier ones on their way, which are fetched from the outbox for the following round.
type appender struct {
	store *Store
	shard shardID
	items []*itemLog // those with pending records, in the order of their marks' rows
}

// appendBatch is the flush of Store.appends.
func (s *Store) appendBatch(ctx context.Context, shard shardID, batch []pendingRecord) {
	a := appender{store: s, shard: shard, items: groupByItem(batch)}
	err := unlessDropped(panics.Survive(s.logger, func() error { return a.run(ctx, handoff.MaxBatchBytes) }))
	if err != nil {
		s.logger.Debug("records are left to their messages' replicas", "error", err)
	}
	for _, l := range a.items {
		for _, r := range l.pending {
			r.end(err)
		}
	}
}

func groupByItem(batch []pendingRecord) (items []*itemLog) {
	slices.SortFunc(batch, func(a, b pendingRecord) int {
		return cmp.Or(bytes.Compare(a.mark, b.mark), cmp.Compare(a.version, b.version))
	})
	records := make([]versionedRecord, len(batch))
	start := 0
	for i := range batch {
		records[i] = batch[i].versionedRecord
		if end := i + 1; end == len(batch) || !bytes.Equal(batch[end].mark, batch[start].mark) {
			items = append(items, &itemLog{pending: batch[start:end], next: records[start:end]})
			start = end
		}
	}
	return items
}

// run ends the records that it appends, the first round's up to about a size. After an error the
// others are still in items.
func (a *appender) run(ctx context.Context, maxBytes int) error {
	var failure error
	for stalled := 0; stalled < maxStalledRounds; {
		marks, err := a.propose(ctx, maxBytes)
		if err != nil {
			failure = err
			maxBytes = max(maxBytes/shrinkFactor, minRoundBytes)
			stalled++
			continue
		}
		maxBytes = min(2*maxBytes, handoff.MaxBatchBytes)
		if a.advance(marks) {
			stalled = 0
		} else {
			stalled++
		}
		if len(a.items) == 0 {
			return nil
		}
		failure = a.fetchEarlier(ctx)
	}
	return cmp.Or(failure, errAppendStalled)
}

// propose appends the records that are next, up to about a size, and returns each item's mark after that.
func (a *appender) propose(ctx context.Context, maxBytes int) (marks []int64, err error) {
	q := &row.Query{Table: a.shard.stream, Key: shardKey(a.shard.number), Limit: len(a.items) + 1}
	q.Slices = append(make([]row.Slice, 0, q.Limit), row.RowSlice(countClustering))
	for _, l := range a.items {
		q.Slices = append(q.Slices, row.RowSlice(l.markClustering()))
	}
	err = a.store.agree(ctx, q, nil, untilChosen, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		count, stored, err := a.readMarks(current)
		if err != nil {
			return nil, err
		}
		marks = stored
		entries := a.number(count, marks, maxBytes, timestamp)
		if len(entries) == 0 {
			return nil, nil
		}
		return row.Mutation{{Table: q.Table, Key: q.Key, Entries: entries}}, nil
	})
	return marks, err
}

// readMarks returns the shard's count, and each item's mark, which is zero if it has none.
func (a *appender) readMarks(current row.Iterator) (count uint64, marks []int64, err error) {
	marks = make([]int64, len(a.items))
	i := 0
	err = eachValue(current, a.store.secondsFor(a.shard.stream), func(clustering, value []byte) bool {
		if clustering[0] == countRow {
			count = binary.BigEndian.Uint64(value)
			return true
		}
		for i < len(marks) && bytes.Compare(a.items[i].markClustering(), clustering) < 0 {
			i++
		}
		if i < len(marks) && bytes.Equal(a.items[i].markClustering(), clustering) {
			marks[i] = int64(binary.BigEndian.Uint64(value))
		}
		return true
	})
	return count, marks, err
}

// number gives the records that are next the numbers after count, and raises their items' marks.
// It returns the rows that say so, or none.
func (a *appender) number(count uint64, marks []int64, maxBytes int, timestamp int64) []byte {
	now := a.store.secondsFor(a.shard.stream)
	expiring := func(value []byte) row.Cell {
		return row.NewCell(valueColumn, value, timestamp, int64(catalog.StreamRetention/time.Second), now)
	}
	var recordRows, markRows rowWriter
	for i, l := range a.items {
		before := marks[i]
		for _, r := range l.next {
			if r.version <= marks[i] {
				continue
			}
			if r.previous > marks[i] || len(recordRows.entries)+len(markRows.entries) > maxBytes {
				break
			}
			count++
			marks[i] = r.version
			recordRows.add(recordClustering(count, row.At), expiring(r.record))
		}
		if marks[i] != before {
			markRows.add(l.markClustering(), expiring(binary.BigEndian.AppendUint64(nil, uint64(marks[i]))))
		}
	}
	if len(recordRows.entries) == 0 {
		return nil
	}
	var countRows rowWriter
	countRows.add(countClustering, row.Cell{Column: valueColumn, Timestamp: timestamp, Value: binary.BigEndian.AppendUint64(nil, count)})
	return slices.Concat(countRows.entries, recordRows.entries, markRows.entries)
}

// A rowWriter encodes rows of one cell, which it is given in order.
type rowWriter struct{ entries, body []byte }

func (w *rowWriter) add(clustering []byte, c row.Cell) {
	body := row.NewBody(w.body[:0], row.Header{})
	body.Add(&c)
	w.body = body.Body
	w.entries = row.AppendEntry(w.entries, &row.Entry{Clustering: clustering, Body: w.body})
}

// advance ends the records that the marks have reached, and reports whether any mark has risen.
func (a *appender) advance(marks []int64) (risen bool) {
	for i, l := range a.items {
		risen = risen || marks[i] > l.mark
		l.mark = marks[i]
		for len(l.pending) > 0 && l.pending[0].version <= l.mark {
			end := l.pending[0].end
			l.pending = l.pending[1:]
			end(nil)
		}
	}
	a.items = slices.DeleteFunc(a.items, func(l *itemLog) bool { return len(l.pending) == 0 })
	return risen
}

// fetchEarlier reads from the outbox what each blocked item has after its mark, side by side.
// A write is on a quorum before a later one of its item is, so the read passes over none: a
// message that it lacks has been delivered.
func (a *appender) fetchEarlier(ctx context.Context) error {
	blocked := slices.DeleteFunc(slices.Clone(a.items), func(l *itemLog) bool { return !l.blocked() })
	return wait.Each(ctx, blocked, func(_ int, l *itemLog) error {
		return a.fetch(ctx, l, handoff.MaxBatchBytes/len(blocked))
	})
}

func (a *appender) fetch(ctx context.Context, l *itemLog, maxBytes int) error {
	var fetched []versionedRecord
	var malformed error
	previous, size := l.mark, 0
	err := a.store.outbox.Undelivered(ctx, l.pending[len(l.pending)-1].message, l.mark, func(m *handoff.Message) bool {
		e, err := decodeEffects(m.Payload)
		if err != nil {
			malformed = err
			return false
		}
		if e.stream != a.shard.stream {
			return true
		}
		fetched = append(fetched, versionedRecord{version: m.Version, previous: previous, record: e.record})
		previous = m.Version
		size += len(m.Payload) + recordOverhead
		return size < maxBytes
	})
	if err != nil || malformed != nil {
		return cmp.Or(err, malformed)
	}
	for _, r := range l.pending {
		if r.version > previous {
			fetched = append(fetched, r.versionedRecord)
		}
	}
	l.next = fetched
	return nil
}
