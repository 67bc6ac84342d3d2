package replica

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

var testTable = schema.NewTable(row.TableID{1}, "ks", "t", schema.Column{Name: "k", Type: schema.Blob, Kind: schema.PartitionKeyColumn})

// A node is a replica that can be restarted.
type node struct {
	*Replica
	t    *testing.T
	disk *vfs.Mem
	mode storage.SyncMode
}

func newNode(t *testing.T, mode storage.SyncMode) *node {
	n := &node{t: t, disk: vfs.NewMem(), mode: mode}
	n.open()
	t.Cleanup(func() { n.must(n.Close()) })
	return n
}

func (n *node) open() {
	n.t.Helper()
	snapshot, err := new(schema.Snapshot).Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: "ks"}}, Tables: []*schema.Table{testTable}})
	n.must(err)
	n.Replica, err = Open(n.t.Context(), storage.Config{FS: n.disk, Dir: "data", Sync: n.mode}, snapshot)
	n.must(err)
}

func (n *node) restart() {
	n.must(n.Close())
	n.open()
}

func (n *node) cutPower() {
	n.disk = n.disk.Crash(nil)
	n.restart()
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func keyOf(name string) row.Key { return row.AppendKey(nil, []byte(name)) }

func put(key string, value string, timestamp int64) row.Mutation {
	var b row.Builder
	b.Row(row.Static)
	b.Cell(row.Cell{Column: 1, Timestamp: timestamp, Value: []byte(value)})
	return row.Mutation{{Table: testTable.Storage, Key: keyOf(key), Entries: b.Entries()}}
}

func firstCell(entries []byte) (c row.Cell) {
	if len(entries) > 0 {
		var e row.Entry
		e.Decode(entries)
		_, cells := row.DecodeBody(e.Body)
		cells.Next(&c)
	}
	return c
}

func TestAnAcceptorKeepsItsWordAcrossPowerCuts(t *testing.T) {
	n, s := newNode(t, storage.SyncPeriodic), &Subject{Table: testTable.Storage, Key: keyOf("k")}
	for i, step := range []struct {
		verb   string
		ballot Ballot
		want   string // whether it was granted, and the round before
	}{
		{"prepare", 10, `true 0 0 ""`},
		{"prepare", 10, `false 10 0 ""`},
		{"accept", 9, `false 10 0 ""`},
		{"accept", 10, `true 10 0 ""`},
		{"accept", 12, `true 10 10 "v10"`},
		{"prepare", 11, `false 10 12 "v12"`},
		{"prepare", 13, `true 10 12 "v12"`},
		{"settle", 12, ""},
		{"accept", 12, `false 13 12 ""`},
		{"floor", 20, ""},
		{"accept", 20, `false 10020 12 ""`}, // a restart takes the floor to the end of its lease
	} {
		var vote Vote
		var err error
		switch step.verb {
		case "prepare":
			vote, err = n.Prepare(t.Context(), s, step.ballot)
		case "accept":
			vote, err = n.Accept(t.Context(), s, Proposal{Ballot: step.ballot, Value: fmt.Append(nil, "v", step.ballot)})
		case "settle":
			err = n.WriteSynced(t.Context(), row.Mutation{s.Settled(step.ballot)})
		case "floor":
			_, err = n.RaiseFloor(t.Context(), step.ballot)
		}
		n.must(err)
		n.must(n.Store().Await(t.Context(), vote.After))
		if got := fmt.Sprintf("%v %d %d %q", vote.Granted, vote.Promised, vote.Proposed, vote.Proposal); step.want != "" && got != step.want {
			t.Fatalf("step %d, %s %d: got %s, want %s", i, step.verb, step.ballot, got, step.want)
		}
		n.cutPower()
	}
}

func TestItemsOfAPartitionHaveRoundsOfTheirOwn(t *testing.T) {
	n := newNode(t, storage.SyncGroup)
	for i, item := range [][]byte{nil, {0x40, 1, row.At}, {0x40, 2, row.At}} {
		vote, err := n.Accept(t.Context(), &Subject{testTable.Storage, keyOf("k"), item}, Proposal{Ballot: Ballot(10 - i), Value: []byte("v")})
		if err != nil || !vote.Granted || vote.Highest() != 0 {
			t.Fatalf("item %x: %+v, %v", item, vote, err)
		}
	}
	q := &row.Query{Table: testTable.Storage, Key: keyOf("k")}
	open, err := n.OpenRounds(t.Context(), q, Position{Key: keyOf("k"), Bound: []byte{0x40, 2, row.Before}}, 10)
	if err != nil || len(open) != 2 || open[0].Item != nil || open[1].Item[1] != 1 {
		t.Errorf("open before the second item: %v, %v", open, err)
	}
}

func TestASoleDecisionFinishesAProposalAndShutsOutAPromise(t *testing.T) {
	n, s := newNode(t, storage.SyncGroup), &Subject{Table: testTable.Storage, Key: keyOf("k")}
	ahead := Ballot(time.Now().Add(time.Hour).UnixMicro())
	_, err := n.Accept(t.Context(), s, Proposal{Ballot: ahead, Value: row.AppendMutation(nil, put("k", "accepted", int64(ahead)))})
	n.must(err)
	_, err = n.Prepare(t.Context(), s, ahead+5)
	n.must(err)
	n.must(n.Decide(t.Context(), s, &row.Query{Table: s.Table, Key: s.Key}, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		current.NextPartition()
		if got := firstCell(row.AppendEntries(nil, current)).Value; string(got) != "accepted" || timestamp != int64(ahead)+6 {
			t.Errorf("shown %q at %d past the accepted ballot", got, timestamp-int64(ahead))
		}
		return put("k", "decided", timestamp), nil
	}))
	n.cutPower()
	if vote, err := n.Accept(t.Context(), s, Proposal{Ballot: ahead + 5, Value: []byte("late")}); err != nil || vote.Granted || vote.Open() {
		t.Errorf("the earlier promise ended with %+v, %v", vote, err)
	}
}

func TestAFailedConditionWaitsUntilWhatItSawIsDurable(t *testing.T) {
	n, s := newNode(t, storage.SyncGroup), &Subject{Table: testTable.Storage, Key: keyOf("k")}
	q := &row.Query{Table: s.Table, Key: s.Key}
	_, err := n.Apply(t.Context(), put("k", "unsynced", 1))
	n.must(err)
	n.must(n.Decide(t.Context(), s, q, func(row.Iterator, int64) (row.Mutation, error) { return nil, nil }))
	n.cutPower()
	if body, err := n.liveRow(t.Context(), row.Update{Table: s.Table, Key: s.Key}, row.Static); err != nil || body == nil {
		t.Errorf("the row is gone: %v", err)
	}
}

func (n *node) increment(delta int64) (shard row.Shard) {
	var b row.Builder
	b.Row(row.Static)
	b.Increment(1, time.Now().UnixMicro(), delta)
	totals, err := n.Increment(n.t.Context(), row.Update{Table: testTable.Storage, Key: keyOf("k"), Entries: b.Entries()})
	n.must(err)
	for shard = range row.Shards(firstCell(totals.Entries).Value) {
	}
	return shard
}

func TestTheShardChangesOnlyWhenTotalsMayHaveBeenLost(t *testing.T) {
	for _, test := range []struct {
		mode  storage.SyncMode
		stop  func(*node)
		total int64
	}{
		{storage.SyncGroup, (*node).restart, 7},
		{storage.SyncGroup, (*node).cutPower, 2},
		{storage.SyncPeriodic, (*node).restart, 7},
		{storage.SyncPeriodic, (*node).cutPower, 2},
	} {
		n := newNode(t, test.mode)
		before := n.increment(5)
		test.stop(n)
		if after := n.increment(2); after.Total != test.total || (after.ID == before.ID) != (test.total == 7) {
			t.Errorf("mode %d: shard %+v became %+v, want a total of %d", test.mode, before, after, test.total)
		}
	}
}

func TestHashesDependOnMeaningAndNotOnHistory(t *testing.T) {
	a, b := newNode(t, storage.SyncPeriodic), newNode(t, storage.SyncPeriodic)
	hashes := func(n *node) string {
		span := Span{math.MinInt64, math.MaxInt64}
		got, more, err := n.Hashes(t.Context(), &HashRequest{Table: testTable.Storage, Span: span, From: span.First})
		n.must(err)
		return fmt.Sprint(got, more)
	}
	for i := range 500 {
		a.must(a.Write(t.Context(), put(fmt.Sprint(i), "old", 1)))
	}
	a.must(a.Store().Flush(t.Context()))
	for i := range 500 {
		a.must(a.Write(t.Context(), put(fmt.Sprint(i), "new", 2)))
		b.must(b.Write(t.Context(), put(fmt.Sprint(499-i), "new", 2)))
	}
	if hashes(a) != hashes(b) {
		t.Error("equal data has different hashes")
	}
	if b.must(b.Write(t.Context(), put("7", "new", 3))); hashes(a) == hashes(b) {
		t.Error("a later timestamp changed no hash")
	}
}

func TestChildrenTileTheirSpan(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	spans := []Span{{math.MinInt64, math.MaxInt64}, {math.MaxInt64, math.MaxInt64}, {-1, 1}}
	for range 200 {
		first := -rng.Int64() >> rng.IntN(64)
		spans = append(spans, Span{first, first + rng.Int64()>>rng.IntN(64)})
	}
	for _, span := range spans {
		for next, count := span.First, 1; ; count++ {
			child := span.Child(next)
			if child.First != next || child.Last > span.Last || span.Child(child.Last) != child || count > fanout {
				t.Fatalf("child %d of %v is %v, and should begin at %d", count, span, child, next)
			}
			if next = child.Last + 1; child.Last == span.Last {
				break
			}
		}
	}
}

func TestLocksAreGrantedInOrderToThoseStillWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		_ = locks.Lock(t.Context(), 1, 0)
		cancelled, cancel := context.WithCancel(t.Context())
		outcomes := make(chan string, 4)
		for i, waiter := range []struct {
			ctx      context.Context
			patience time.Duration
		}{{t.Context(), time.Hour}, {cancelled, time.Hour}, {t.Context(), time.Second}, {t.Context(), time.Hour}} {
			go func() {
				err := locks.Lock(waiter.ctx, 1, waiter.patience)
				outcomes <- fmt.Sprint(i, " ", err == nil, " ", errors.Is(err, ErrBusy))
				if err == nil {
					locks.Unlock(1)
				}
			}()
			synctest.Wait()
		}
		cancel()
		time.Sleep(time.Minute)
		locks.Unlock(1)
		for _, want := range []string{"1 false false", "2 false true", "0 true false", "3 true false"} {
			if got := <-outcomes; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if synctest.Wait(); len(locks.shards[1].held) != 0 {
			t.Error("a free lock holds memory")
		}
	})
}

// These bytes are on disks and between nodes: see docs/formats/replication.md.
func TestFormatsAreFrozen(t *testing.T) {
	n, s := newNode(t, storage.SyncGroup), &Subject{Table: testTable.Storage, Key: keyOf("k")}
	n.must(n.Write(t.Context(), put("j", "v", 1)))
	n.must(n.Write(t.Context(), put("k", "w", 2)))
	page, _, err := n.AppendPage(t.Context(), nil, &PageRequest{Query: row.Query{Table: s.Table, Limit: 1}})
	n.must(err)
	slotted := newRecord()
	n.addSlot(slotted, &pendingCommit{subject: Subject{Table: s.Table, Key: row.Key("k")}, ballot: 9, slot: new(slot)}, slotChosen)
	rounds := RoundsTable(s.Table)
	gaps, err := json.Marshal([]Gap{{Span: Span{1, 2}, Emptied: true}})
	if want := `[{"table":"00000000-0000-0000-0000-000000000000","span":{"first":1,"last":2},"emptied":true}]`; string(gaps) != want {
		t.Errorf("gaps: got %s, %v; want %s", gaps, err, want)
	}
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"rounds table": {rounds[:], "a4a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5"},
		"round":        {s.update(row.Header{}, promiseCell(9), acceptedCell(8, []byte("m"))).Entries, "0110001800010000000000000000120002000000000000000010016d"},
		"settled":      {s.Settled(8).Entries, "0110000c000200000000000000001100"},
		"slot":         {slotted.updates[0].Entries, "011000210001000000000000000009150201000000000000000000000000000000016b0012"},
		"floor":        {n.stateMutation(floorName, nil, 7)[0].Entries, "0110000c000100000000000000000700"},
		"page":         {page, "097a398a337ebc4d7e6a000000110110000d000100000000000000000101760009c99adfba2b1435b26b00"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
