// Package store keeps DynamoDB items on the coordinator.
//
// An item is one row with two cells: the item, and the intent of a transaction
// that holds it. Every write is a compare-and-set on that row, so plain,
// conditional and transactional writes order against each other, and an item's
// version is the timestamp of its write. Local index entries are written in the
// same proposal. Global index entries and stream records follow through the outbox.
package store

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/wait"
)

// Config is what a Store stands on.
type Config struct {
	Cluster     *cluster.Cluster
	Coordinator *coordinator.Coordinator
	// Gate, if set, keeps the commits and finishes of transactions out of a backup's moment.
	Gate *wait.Gate
	Now  func() time.Time
	// Controls is nil outside an application's tests.
	Controls *testcontrol.Controls
	Logger   *slog.Logger
}

// A Store reads and writes items, and does this node's share of their upkeep.
type Store struct {
	Catalog *catalog.Catalog

	coordinator *coordinator.Coordinator
	gate        *wait.Gate
	outbox      *handoff.Outbox
	appends     *handoff.Batcher[shardID, pendingRecord]
	realNow     func() time.Time
	controls    *testcontrol.Controls
	logger      *slog.Logger

	// What the upkeep works on.
	expiring, backfilling *catalog.Selection[catalog.Table]
	disabled              *catalog.Selection[catalog.Stream]

	stop   context.CancelFunc
	upkeep sync.WaitGroup
	// members runs the items of transactions side by side.
	members inline.Pool
}

// Open returns a store and starts its upkeep.
func Open(c Config) *Store {
	s := &Store{coordinator: c.Coordinator, gate: cmp.Or(c.Gate, new(wait.Gate)), realNow: c.Now, controls: c.Controls, logger: c.Logger}
	s.Catalog = catalog.New(c.Cluster, s.nowIn)
	s.expiring = s.Catalog.SelectTables(hasTTL)
	s.backfilling = s.Catalog.SelectTables(isBackfilling)
	s.disabled = s.Catalog.SelectStreams(isDisabled)
	s.outbox = c.Coordinator.Handoff().NewOutbox(catalog.OutboxID())
	s.appends = handoff.NewBatcher(s.outbox, handoff.Pace{First: appendLinger, Next: appendPace}, pendingRecord.size, s.appendBatch)
	s.outbox.Start(handoff.Handler{Deliver: s.deliver, Size: deliverySize})
	changed := inline.NewSignal()
	c.Cluster.WakeOnChange(changed)
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.startExpiry(ctx)
	s.upkeep.Go(func() { s.repeat(ctx, "complete a change of a table", completionInterval, changed, s.completeChanges) })
	return s
}

// Budget returns the memory that the node's requests draw on.
func (s *Store) Budget() *budget.Budget { return s.coordinator.Budget() }

// Close ends the upkeep, and the deliveries that are under way.
func (s *Store) Close() {
	s.stop()
	s.outbox.Close()
	s.upkeep.Wait()
	s.members.Close()
}

// now reads the node's clock, which a test may have moved.
func (s *Store) now() time.Time { return s.nowIn("") }

// nowIn reads the clock of a namespace's keyspace.
func (s *Store) nowIn(keyspace string) time.Time { return s.realNow().Add(s.controls.Ahead(keyspace)) }

// secondsFor returns the time by which the cells of a table expire. A stream goes by its namespace's
// clock, and the ledger, which namespaces share, by the node's.
func (s *Store) secondsFor(table row.TableID) int64 {
	if s.controls != nil {
		if stream := s.Catalog.StreamByID(table); stream != nil {
			return s.Catalog.In(stream.Namespace).Now().Unix()
		}
	}
	return s.now().Unix()
}

// A commitWait is how far a compare-and-set has got when it returns.
type commitWait bool

const (
	// untilChosen is enough for every read of the cluster.
	untilChosen commitWait = false
	// untilApplied is for what a restore, which reads only the replicas' rows, must find before all that follows it.
	untilApplied commitWait = true
)

// agree runs a compare-and-set on the rows that q selects: on the one row that
// only names, or else on their partition.
func (s *Store) agree(ctx context.Context, q *row.Query, only []byte, until commitWait, decide func(row.Iterator, int64) (row.Mutation, error)) error {
	q.Now = s.secondsFor(q.Table)
	return s.coordinator.CAS(ctx, coordinator.CAS{
		Table: q.Table, Key: q.Key, Item: only, Read: q,
		Serial: coordinator.Serial, Commit: coordinator.Quorum, AwaitCommit: until == untilApplied, Decide: decide,
		Exclusive: only != nil,
	})
}

// cellUpdate returns the update that writes cells of one row.
func cellUpdate(table row.TableID, key row.Key, clustering []byte, cells ...row.Cell) row.Update {
	const cellOverhead = 32
	size := 0
	for i := range cells {
		size += len(cells[i].Value) + cellOverhead
	}
	scratch := bodies.Get().(*[]byte)
	w := row.NewBody((*scratch)[:0], row.Header{})
	for i := range cells {
		w.Add(&cells[i])
	}
	entries := row.AppendEntry(make([]byte, 0, size+len(clustering)), &row.Entry{Clustering: clustering, Body: w.Body})
	if cap(w.Body) <= maxPooledBody {
		*scratch = w.Body
		bodies.Put(scratch)
	}
	return row.Update{Table: table, Key: key, Entries: entries}
}

const maxPooledBody = 64 << 10

var bodies = sync.Pool{New: func() any { return new([]byte) }}

// cell returns the cell that holds value, or the tombstone that deletes it if it is empty.
func (s *Store) cell(column row.ColumnID, value []byte, version int64) row.Cell {
	if len(value) == 0 {
		return row.NewTombstone(column, row.Deletion{Timestamp: version, DeletedAt: s.now().Unix()})
	}
	return row.Cell{Column: column, Timestamp: version, Value: value}
}

// eachValue visits the rows of one partition that hold a live value, until visit returns false.
func eachValue(it row.Iterator, now int64, visit func(clustering, value []byte) bool) error {
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: now})
	rows.NextPartition()
	for r := rows.Next(); r != nil && visit(r.Clustering, r.Cell(valueColumn).Value); r = rows.Next() {
	}
	return rows.Err()
}

// readValues is eachValue over a linearizable read.
func (s *Store) readValues(ctx context.Context, q *row.Query, visit func(clustering, value []byte) bool) error {
	it, err := s.read(ctx, q, true)
	if err != nil {
		return err
	}
	defer it.Close()
	return eachValue(it, q.Now, visit)
}

func (s *Store) read(ctx context.Context, q *row.Query, consistent bool) (row.Iterator, error) {
	q.Now = s.secondsFor(q.Table)
	if consistent {
		return s.coordinator.ReadSettled(ctx, q)
	}
	return s.coordinator.Read(ctx, coordinator.One, q)
}
