package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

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

// encodeRecord returns the JSON of a Record. It copies the images, which are stored as JSON.
func encodeRecord(t *catalog.Table, o *Outcome, now time.Time, expiry bool) ([]byte, error) {
	event, decode := "MODIFY", o.newItem
	if len(o.Old) == 0 {
		event = "INSERT"
	} else if len(o.New) == 0 {
		event, decode = "REMOVE", o.oldItem
	}
	either, err := decode()
	if err != nil {
		return nil, err
	}
	var old, next item.Stored
	if t.Stream.View == catalog.ViewOld || t.Stream.View == catalog.ViewBoth {
		old = o.Old
	}
	if t.Stream.View == catalog.ViewNew || t.Stream.View == catalog.ViewBoth {
		next = o.New
	}
	const overhead = 128 // the fields' names and numbers
	keys := t.Keys.Of(either)
	b := make([]byte, 0, keys.Size()+len(old)+len(next)+overhead)
	b = fmt.Appendf(b, `{"event":"%s","time":%d`, event, now.Unix())
	b = keys.AppendJSON(append(b, `,"keys":`...))
	if len(old) > 0 {
		b = append(append(b, `,"old":`...), old.JSON()...)
	}
	if len(next) > 0 {
		b = append(append(b, `,"new":`...), next.JSON()...)
	}
	b = strconv.AppendInt(append(b, `,"size":`...), int64(keys.Size()+old.Size()+next.Size()), 10)
	if expiry {
		b = append(b, `,"expiry":true`...)
	}
	return append(b, '}'), nil
}

func shardKey(shard int) row.Key { return row.AppendKey(nil, []byte{byte(shard)}) }

func recordClustering(number uint64, end byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{recordRow}, number), end)
}

var countClustering = []byte{countRow, row.At}

// markClustering returns the row of the mark of a message's item.
func markClustering(m *handoff.Message) []byte {
	const overhead = 8 // two markers and two lengths
	b := append(make([]byte, 0, len(m.Key)+len(m.Subject)+overhead), markRow)
	b = codec.AppendBytes(b, m.Key)
	b = codec.AppendBytes(b, m.Subject)
	return append(b, row.At)
}

// LastRecord returns the number of the latest record that a shard has had. It first gives this
// node's own records time to arrive, so that a client which stays on one node reads its writes.
func (s *Store) LastRecord(ctx context.Context, stream *catalog.Stream, shard int) (count uint64, err error) {
	s.appends.AwaitFlushed(ctx, shardID{stream: stream.ID, number: shard}, ownRecordsPatience)
	err = s.readValues(ctx, place{stream.ID, shardKey(shard), countClustering}.query(), func(_, value []byte) bool {
		count = binary.BigEndian.Uint64(value)
		return false
	})
	return count, err
}

// Records returns a shard's unexpired records that are numbered from first to
// last, up to a count and about a size. Last must come from LastRecord: all up
// to it are then on a quorum, so the read can pass over none.
func (s *Store) Records(ctx context.Context, stream *catalog.Stream, shard int, first, last uint64, maxCount, maxBytes int, memory *budget.Reservation) ([]Record, error) {
	wanted := row.Slice{Start: recordClustering(first, row.Before), End: recordClustering(last, row.After)}
	if wanted.Empty() {
		return nil, nil
	}
	var records []Record
	var failure error
	q := &row.Query{Table: stream.ID, Key: shardKey(shard), Slices: []row.Slice{wanted}, Limit: maxCount, Memory: memory}
	err := s.readValues(ctx, q, func(clustering, value []byte) bool {
		failure = memory.Take(ReplyCopies * len(value))
		if failure != nil {
			return false
		}
		r := Record{Number: binary.BigEndian.Uint64(clustering[1:])}
		failure = json.Unmarshal(value, &r)
		records = append(records, r)
		maxBytes -= r.Size
		return failure == nil && len(records) < maxCount && maxBytes > 0
	})
	return records, cmp.Or(err, failure)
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
		records, err := s.Records(ctx, stream, shard, first, last, pageRecords, pageBytes, nil)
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
