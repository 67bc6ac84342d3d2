package handoff_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// A rig is nodes that each have a copy of an outbox, and of one other table.
type rig struct {
	*simulation.Cluster
	outboxes     map[string]*handoff.Outbox
	outbox, data row.TableID
	// offered counts the messages that have asked for room to be sent again.
	offered atomic.Int64
}

func withRig(t *testing.T, nodes []string, deliver handoff.Deliverer, f func(*rig)) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		r := &rig{Cluster: c, outboxes: map[string]*handoff.Outbox{}, outbox: schema.FixedID(simulation.Keyspace, "outbox")}
		c.Attach = func(n *simulation.Node) func() {
			o := n.Coordinator.Handoff().NewOutbox(r.outbox)
			o.Start(handoff.Handler{Deliver: deliver, Size: r.size})
			r.outboxes[n.Name] = o
			return o.Close
		}
		c.Grow("dc", nodes...)
		c.Must(c.Replicate(schema.Replication{Factor: len(nodes)}))
		c.CreateTable("outbox", 0)
		r.data = c.CreateTable("data", time.Hour).Storage
		c.Settle()
		f(r)
	})
}

func (r *rig) size(m *handoff.Message) int {
	r.offered.Add(1)
	return len(m.Payload)
}

func (r *rig) stats(node string) handoff.Stats { return r.Node(node).Coordinator.Handoff().Stats() }

func (r *rig) post(key string, subject, payload []byte) *handoff.Message {
	m := &handoff.Message{Key: row.AppendKey(nil, []byte(key)), Subject: subject, Version: time.Now().UnixMicro(), Payload: payload}
	r.Must(r.Node("a").Coordinator.Write(r.T.Context(), coordinator.All, row.Mutation{m.Post(r.outbox)}))
	return m
}

func (r *rig) updates(count int) (updates []row.Update) {
	for i := range count {
		var b row.Builder
		b.Row(row.Static)
		b.Cell(row.Cell{Column: 1, Timestamp: 1, Value: []byte("v")})
		updates = append(updates, row.Update{Table: r.data, Key: row.AppendKey(nil, fmt.Append(nil, i)), Entries: b.Entries()})
	}
	return updates
}

func (r *rig) partitions(node string) (count int) {
	it, err := r.Node(node).Replica.Read(r.T.Context(), &row.Query{Table: r.data})
	r.Must(err)
	defer it.Close()
	for it.NextPartition() != nil {
		count++
	}
	return count
}

var (
	three      = []string{"a", "b", "c"}
	errRefused = errors.New("refused")
)

func refuse(context.Context, *handoff.Delivery) error { return errRefused }

func anyMessage(*handoff.Message) bool { return true }

func TestOnlyOneReplicaSendsAMessageThatIsLeftBehind(t *testing.T) {
	var deliveries atomic.Int32
	count := func(context.Context, *handoff.Delivery) error {
		deliveries.Add(1)
		return nil
	}
	withRig(t, three, count, func(r *rig) {
		r.post("k", []byte("s"), []byte("p"))
		time.Sleep(900 * time.Millisecond)
		if deliveries.Load() != 0 {
			r.T.Error("a replica has raced the message's writer")
		}
		time.Sleep(time.Minute)
		if deliveries.Load() != 1 {
			r.T.Errorf("the message was delivered %d times", deliveries.Load())
		}
	})
}

func TestMessagesThatCannotBeDeliveredHoldUpNoneThatThereIsNoRoomToNote(t *testing.T) {
	const subjectBytes, others = 16 << 10, 600
	const stuck = handoff.MaxNoteBytes/subjectBytes + 1
	var delivered sync.Map
	deliver := func(_ context.Context, d *handoff.Delivery) error {
		if string(d.Payload) == "stuck" {
			return errRefused
		}
		delivered.Store(string(d.Subject), true)
		return nil
	}
	withRig(t, []string{"a"}, deliver, func(r *rig) {
		for i := range stuck {
			r.post(fmt.Sprint(i), bytes.Repeat([]byte("s"), subjectBytes), []byte("stuck"))
		}
		for i := range others {
			r.post("k", fmt.Appendf(nil, "%04d", i), []byte("p"))
		}
		if depth := r.stats("a").Outbox.Depth; depth >= stuck {
			r.T.Errorf("%d messages are noted", depth)
		}
		time.Sleep(3 * time.Second)
		for i := range others {
			if _, ok := delivered.Load(fmt.Sprintf("%04d", i)); !ok {
				r.T.Fatalf("message %d has not been delivered", i)
			}
		}
	})
}

func TestMessagesWithoutAQuorumHoldUpNoOthers(t *testing.T) {
	const stuck = 3000
	var delivered atomic.Bool
	deliver := func(context.Context, *handoff.Delivery) error {
		delivered.Store(true)
		return nil
	}
	withRig(t, three, deliver, func(r *rig) {
		r.Must(r.Replicate(schema.Replication{Factor: 2}))
		r.Settle()
		a, c := r.Node("a"), r.Node("c").Cluster.Self()
		r.Stop("c")
		r.Settle()
		keys := map[bool]row.Key{} // by whether c is a replica
		for i := 0; len(keys) < 2; i++ {
			key := row.AppendKey(nil, fmt.Append(nil, i))
			replicas := r.State().Placement(simulation.Keyspace).For(key.Token()).Read
			if slices.Contains(replicas, a.Cluster.Self()) {
				keys[slices.Contains(replicas, c)] = key
			}
		}
		for i := range stuck + 1 {
			m := handoff.Message{Key: keys[i < stuck], Subject: []byte("s"), Version: int64(i + 1), Payload: []byte("p")}
			_, err := a.Replica.Apply(r.T.Context(), row.Mutation{m.Post(r.outbox)})
			r.Must(err)
		}
		time.Sleep(3 * time.Second)
		if !delivered.Load() {
			r.T.Error("the last message has not been delivered")
		}
	})
}

func TestALoneNodeHasSyncedADeliveryWhenSendReturns(t *testing.T) {
	withRig(t, []string{"a"}, refuse, func(r *rig) {
		const writes = 20
		m := r.post("k", []byte("s"), []byte("p"))
		r.Must(r.outboxes["a"].Send(r.T.Context(), m, len(m.Payload), func(ctx context.Context, d *handoff.Delivery) error {
			d.Write(ctx, r.updates(writes)...)
			return nil
		}))
		r.CutPower("a")
		r.Must(r.Start("a"))
		if got := r.partitions("a"); got != writes {
			r.T.Errorf("%d of %d writes have outlasted the power cut", got, writes)
		}
	})
}

func TestAWriterWaitsWhileTooManyMessagesAreOnTheirWay(t *testing.T) {
	withRig(t, three, refuse, func(r *rig) {
		var ends []func(error)
		linger := func(_ context.Context, d *handoff.Delivery) error {
			ends = append(ends, d.Part())
			return nil
		}
		m := &handoff.Message{Key: row.AppendKey(nil, []byte("k")), Payload: []byte("p")}
		send := func() error { return r.outboxes["a"].Send(r.T.Context(), m, len(m.Payload), linger) }
		for range handoff.MaxInFlight {
			r.Must(send())
		}
		if err := send(); !errors.Is(err, context.DeadlineExceeded) {
			r.T.Errorf("with no room: %v", err)
		}
		first := ends[0]
		time.AfterFunc(time.Second, func() { first(errRefused) })
		started := time.Now()
		if err := send(); err != nil || time.Since(started) != time.Second {
			r.T.Errorf("with room after a second: %v after %s", err, time.Since(started))
		}
	})
}

func TestAMessageStaysUntilEachReplicaHasItsWritesOrAHint(t *testing.T) {
	const writes = 50
	withRig(t, three, refuse, func(r *rig) {
		m := r.post("k", []byte("s"), []byte("p"))
		r.CutPower("c")
		r.Must(r.outboxes["a"].Send(r.T.Context(), m, len(m.Payload), func(ctx context.Context, d *handoff.Delivery) error {
			d.Write(ctx, r.updates(writes)...)
			return nil
		}))
		if got := r.partitions("a"); got != writes {
			r.T.Errorf("the sender has %d writes when Send returns", got)
		}
		r.Await("the message is deleted", func() bool { return r.stats("b").Outbox.Depth == 0 })
		if stats := r.stats("a"); stats.HintsStored != writes || r.partitions("b") != writes {
			r.T.Errorf("by then b has %d writes, and a reports %+v", r.partitions("b"), stats)
		}

		time.Sleep(time.Minute)
		if hints := r.stats("a").Hints; hints.Depth != writes || hints.Age < time.Minute {
			r.T.Errorf("a minute later the hints are %+v", hints)
		}
		r.Must(r.Start("c"))
		r.Await("the hints are delivered", func() bool { return r.stats("a").Hints == handoff.Backlog{} })
		if got := r.partitions("c"); got != writes {
			r.T.Errorf("c has %d writes", got)
		}
	})
}

func TestWritesThatNoQuorumHasFailAndLeaveNoHints(t *testing.T) {
	withRig(t, three, refuse, func(r *rig) {
		r.Stop("b")
		r.Stop("c")
		err := r.Node("a").Coordinator.Handoff().Write(r.T.Context(), r.updates(5))
		if hints := r.stats("a").HintsStored; err == nil || hints != 0 {
			r.T.Errorf("got error %v and %d hints", err, hints)
		}
	})
}

func TestFlushFailsUnlessEveryMessageIsDelivered(t *testing.T) {
	var refusing atomic.Bool
	deliver := func(context.Context, *handoff.Delivery) error {
		if refusing.Load() {
			return errRefused
		}
		return nil
	}
	withRig(t, three, deliver, func(r *rig) {
		refusing.Store(true)
		r.post("k", []byte("s"), []byte("p"))
		if err := r.outboxes["b"].Flush(r.T.Context(), anyMessage); !errors.Is(err, errRefused) {
			r.T.Errorf("got %v, want the delivery's error", err)
		}
		refusing.Store(false)
		r.Must(r.outboxes["b"].Flush(r.T.Context(), anyMessage))
		if depth := r.stats("b").Outbox.Depth; depth != 0 {
			r.T.Errorf("%d messages are left", depth)
		}
	})
}

func TestLargeMessagesAreReadAFewAtATime(t *testing.T) {
	const size = 1 << 20
	const atOnce, room = handoff.MaxResendBytes / size, handoff.MaxInFlightBytes / size
	neverEnd := func(_ context.Context, d *handoff.Delivery) error {
		d.Part()
		return nil
	}
	withRig(t, []string{"a"}, neverEnd, func(r *rig) {
		for i := range room + 2*atOnce {
			r.post(fmt.Sprint(i), []byte("s"), make([]byte, size))
		}
		ctx, cancel := context.WithTimeout(r.T.Context(), 100*time.Millisecond)
		defer cancel()
		if err := r.outboxes["a"].Flush(ctx, anyMessage); err == nil || r.offered.Load() != atOnce {
			r.T.Errorf("a flush holds %d messages, and returns %v", r.offered.Load(), err)
		}
		time.Sleep(2 * time.Second)
		// The run that finds no room is short if its messages became overdue at different looks.
		if held := r.offered.Load(); held <= room || held > room+atOnce {
			r.T.Errorf("%d messages are held once they are overdue, want %d to %d", held, room+1, room+atOnce)
		}
	})
}

func TestTheLagIsTrueAfterAClockHasBeenAhead(t *testing.T) {
	withRig(t, []string{"a"}, refuse, func(r *rig) {
		const lag = 20 * time.Second
		r.Node("a").Skew(3 * time.Hour)
		m := handoff.Message{Key: row.AppendKey(nil, []byte("k")), Subject: []byte("s"), Version: 1, Payload: []byte("p")}
		r.Must(r.Node("a").Replica.Write(r.T.Context(), row.Mutation{m.Post(r.outbox)}))
		r.Node("a").Skew(0)
		time.Sleep(lag)
		if b := r.stats("a").Outbox; b.Depth != 1 || (b.Age-lag).Abs() > time.Second {
			r.T.Errorf("after %s the outbox reports %+v", lag, b)
		}
	})
}

func TestAMessageThatMovesToAnotherNodeIsSentFromThere(t *testing.T) {
	var accepting, delivered atomic.Bool
	deliver := func(context.Context, *handoff.Delivery) error {
		if !accepting.Load() {
			return errRefused
		}
		delivered.Store(true)
		return nil
	}
	withRig(t, []string{"a"}, deliver, func(r *rig) {
		r.Grow("dc", "b")
		for i := range 8 {
			r.post(fmt.Sprint(i), []byte("s"), []byte("p"))
		}
		r.Must(r.Node("a").Cluster.Decommission(r.T.Context()))
		r.Settle()
		if noted := r.stats("b").Outbox.Depth; noted != 8 {
			r.T.Errorf("%d of 8 messages are noted", noted)
		}
		accepting.Store(true)
		r.Await("they are delivered", func() bool { return delivered.Load() && r.stats("b").Outbox.Depth == 0 })
	})
}
