package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/outbox"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// Shards is how many shards a stream has. An item's token picks its shard.
const Shards = 4

// A shard is one partition with three kinds of row, told apart by their first byte.
const (
	countRow  = 0x40 // how many records the shard has ever had
	recordRow = 0x41 // a record, by its number
	markRow   = 0x42 // for an item, the version of its latest record
)

// A Record is one change in a stream.
type Record struct {
	// Number counts a shard's records from 1, with no gaps, as they arrive.
	Number uint64 `json:"-"`

	Event    string         `json:"event"` // INSERT, MODIFY or REMOVE
	Time     int64          `json:"time"`  // in seconds
	Keys     jsontext.Value `json:"keys"`
	Old      jsontext.Value `json:"old,omitzero"`
	New      jsontext.Value `json:"new,omitzero"`
	Size     int            `json:"size"`
	ByExpiry bool           `json:"expiry,omitzero"`
}

func (c Change) record(now time.Time, expiry bool) ([]byte, error) {
	r := Record{Event: "MODIFY", Time: now.Unix(), ByExpiry: expiry}
	either := c.New
	if c.Old == nil {
		r.Event = "INSERT"
	} else if c.New == nil {
		r.Event, either = "REMOVE", c.Old
	}
	show := func(it item.Item, shown bool) jsontext.Value {
		if it == nil || !shown {
			return nil
		}
		r.Size += it.Size()
		return it.AppendJSON(nil)
	}
	view := c.Table.Stream.View
	r.Keys = show(c.Table.Keys.Of(either), true)
	r.Old = show(c.Old, view == catalog.ViewOld || view == catalog.ViewBoth)
	r.New = show(c.New, view == catalog.ViewNew || view == catalog.ViewBoth)
	return json.Marshal(&r)
}

func shardKey(shard int) row.Key { return row.AppendKey(nil, []byte{byte(shard)}) }

func recordClustering(number uint64, end byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{recordRow}, number), end)
}

var countClustering = []byte{countRow, row.At}

// A tally is a shard's count of records, and one item's mark.
type tally struct{ count, mark uint64 }

func (t *tally) read(clustering, value []byte) bool {
	if clustering[0] == countRow {
		t.count = binary.BigEndian.Uint64(value)
	} else {
		t.mark = binary.BigEndian.Uint64(value)
	}
	return true
}

// deliverRecord appends a record to its shard, after any of the same item that
// are still on their way. Each is committed before the next is proposed, so a
// quorum read of the outbox finds those.
func (s *Store) deliverRecord(ctx context.Context, m *outbox.Message, q sequel) error {
	mark := place{
		table:      q.stream,
		key:        shardKey(int(uint64(m.Key.Token()) % Shards)),
		clustering: append(codec.AppendBytes(codec.AppendBytes([]byte{markRow}, m.Key), m.Subject), row.At),
	}
	var seen tally
	if err := s.readValues(ctx, mark.query(), seen.read); err != nil {
		return err
	}
	err := s.outbox.Earlier(ctx, m, int64(seen.mark), func(earlier *outbox.Message) error {
		e, err := decodeSequel(earlier.Payload)
		if err != nil || e.stream != q.stream {
			return err
		}
		return s.appendRecord(ctx, mark, earlier.Version, e.record)
	})
	if err != nil {
		return err
	}
	return s.appendRecord(ctx, mark, m.Version, q.record)
}

// appendRecord numbers a record, unless the item's mark shows it to be a duplicate.
func (s *Store) appendRecord(ctx context.Context, mark place, version int64, record []byte) error {
	q := mark.query()
	q.Slices, q.Limit = []row.Slice{row.RowSlice(countClustering), q.Slices[0]}, 2
	return s.agree(ctx, q, nil, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		var t tally
		if err := s.eachValue(current, t.read); err != nil || version <= int64(t.mark) {
			return nil, err
		}
		var b row.Builder
		put := func(clustering, value []byte, lifetime time.Duration) {
			b.Row(clustering)
			b.Cell(row.NewCell(valueColumn, value, timestamp, int64(lifetime/time.Second), q.Now))
		}
		put(countClustering, binary.BigEndian.AppendUint64(nil, t.count+1), 0)
		put(recordClustering(t.count+1, row.At), record, catalog.StreamRetention)
		put(mark.clustering, binary.BigEndian.AppendUint64(nil, uint64(version)), catalog.StreamRetention)
		return row.Mutation{{Table: q.Table, Key: q.Key, Entries: b.Entries()}}, nil
	})
}

// LastRecord returns the number of the latest record that a shard has had.
func (s *Store) LastRecord(ctx context.Context, stream *catalog.Stream, shard int) (uint64, error) {
	var t tally
	err := s.readValues(ctx, place{stream.ID, shardKey(shard), countClustering}.query(), t.read)
	return t.count, err
}

// Records returns a shard's unexpired records that are numbered from first to
// last, up to a count and about a size. Last must come from LastRecord: all up
// to it are then on a quorum, so the read can pass over none.
func (s *Store) Records(ctx context.Context, stream *catalog.Stream, shard int, first, last uint64, maxCount, maxBytes int) ([]Record, error) {
	wanted := row.Slice{Start: recordClustering(first, row.Before), End: recordClustering(last, row.After)}
	if wanted.Empty() {
		return nil, nil
	}
	var records []Record
	var malformed error
	q := &row.Query{Table: stream.ID, Key: shardKey(shard), Slices: []row.Slice{wanted}, Limit: maxCount}
	err := s.readValues(ctx, q, func(clustering, value []byte) bool {
		r := Record{Number: binary.BigEndian.Uint64(clustering[1:])}
		malformed = json.Unmarshal(value, &r)
		records, maxBytes = append(records, r), maxBytes-r.Size
		return malformed == nil && len(records) < maxCount && maxBytes > 0
	})
	return records, cmp.Or(err, malformed)
}

// appendMargin is the most by which a record's time can lie after the time at which a later one was
// appended: two clocks' distance and a compare-and-set's duration, with room to spare.
const appendMargin = 30 * time.Second

// FirstRecordAt returns the number of a shard's first record whose Time is not before at, or last+1.
// Last is as for Records. A record that was held up is out of order by its own time, so this
// bisects by when records were appended, and reads on from there.
func (s *Store) FirstRecordAt(ctx context.Context, stream *catalog.Stream, shard int, at time.Time, last uint64) (uint64, error) {
	const pageRecords, pageBytes = 1000, 1 << 20
	first := uint64(1)
	for end := last + 1; first < end; {
		middle := first + (end-first)/2
		appended, err := s.appendedAt(ctx, stream, shard, middle)
		if err != nil {
			return 0, err
		}
		if appended.Add(appendMargin).Before(at) {
			first = middle + 1
		} else {
			end = middle
		}
	}
	for {
		records, err := s.Records(ctx, stream, shard, first, last, pageRecords, pageBytes)
		if err != nil || len(records) == 0 {
			return last + 1, err
		}
		for _, r := range records {
			if !time.Unix(r.Time, 0).Before(at) {
				return r.Number, nil
			}
			first = r.Number + 1
		}
	}
}

// appendedAt returns when a record got its number. For one that has expired, it is the latest that this can have been.
func (s *Store) appendedAt(ctx context.Context, stream *catalog.Stream, shard int, number uint64) (time.Time, error) {
	q := place{stream.ID, shardKey(shard), recordClustering(number, row.At)}.query()
	it, err := s.read(ctx, q, true)
	if err != nil {
		return time.Time{}, err
	}
	defer it.Close()
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: q.Now})
	rows.NextPartition()
	expiry := q.Now
	if r := rows.Next(); r != nil {
		expiry = r.Cell(valueColumn).Expiry
	}
	return time.Unix(expiry, 0).Add(-catalog.StreamRetention), rows.Err()
}
