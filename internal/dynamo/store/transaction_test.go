package store

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/simulation"
)

// A rig is three nodes, and a streamed table whose items "x" and "y" have the value 1.
type rig struct {
	*simulation.Cluster
	ctx    context.Context
	stores map[string]*Store
	table  *catalog.Table
}

func newRig(c *simulation.Cluster) *rig {
	r := &rig{Cluster: c, ctx: c.T.Context(), stores: map[string]*Store{}}
	c.Attach = r.open
	return r
}

func (r *rig) open(n *simulation.Node) (detach func()) {
	r.stores[n.Name] = Open(Config{Cluster: n.Cluster, Coordinator: n.Coordinator, Now: n.Now, Logger: slog.New(slog.DiscardHandler)})
	return r.stores[n.Name].Close
}

func withRig(t *testing.T, f func(*rig)) { withRigAt(t, metadata.MaxLevel, f) }

func withRigAt(t *testing.T, level metadata.Level, f func(*rig)) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		r := newRig(c)
		for _, name := range []string{"a", "b", "c"} {
			c.Must(c.Add(name, cluster.Config{DC: "dc", HoldLevel: level}))
		}
		c.Settle()
		keys := catalog.KeySchema{{Name: "p", Type: item.String}}
		_, err := r.stores["a"].Catalog.Change(r.ctx, "tab", func(*catalog.Table) (*catalog.Table, error) {
			return &catalog.Table{Name: "tab", Keys: keys, Stream: &catalog.Stream{Table: "tab", Created: time.Now(), Keys: keys, View: catalog.ViewKeys}}, nil
		})
		c.Must(err)
		c.Settle()
		r.table = r.stores["a"].Catalog.Table("tab")
		_, err = r.stores["a"].Transact(r.ctx, &Transaction{Writes: r.setBoth(1)})
		c.Must(err)
		r.awaitDelivery()
		f(r)
	})
}

func keyOf(name string) item.Item {
	return item.New(item.Attribute{Name: "p", Value: item.Value{Type: item.String, Text: name}})
}

func (r *rig) setBoth(value int) (writes []*Write) {
	for _, name := range []string{"x", "y"} {
		writes = append(writes, &Write{Table: r.table, Key: keyOf(name), Put: keyOf(name).With("v", item.Int(value))})
	}
	return writes
}

// expect checks what consistent reads through node b find.
func (r *rig) expect(when string, value int) {
	for _, w := range r.setBoth(value) {
		got, err := r.stores["b"].Get(r.ctx, Lookup{Table: r.table, Key: w.Key}, true, nil)
		if want := item.Store(w.Put); err != nil || !slices.Equal(got, want) {
			r.T.Errorf("%s: got %s, %v; want %s", when, got.JSON(), err, want.JSON())
		}
	}
}

func (r *rig) records() (total uint64) {
	for shard := range r.table.Stream.ShardCount() {
		n, err := r.stores["b"].LastRecord(r.ctx, r.table.Stream, shard)
		r.Must(err)
		total += n
	}
	return total
}

// The phases of a transaction, each named for what has been done.
const (
	heldOne = iota
	heldAll
	decided
	releasedOne
	releasedAll
)

// runUntil takes a transaction through node a as far as a phase.
func (r *rig) runUntil(phase int, tx *Transaction) {
	s, writes := r.stores["a"], tx.Writes
	a := attempt{token: []byte(tx.Token), id: [16]byte{1}, deadline: time.Now().Add(transactionLifetime)}
	if phase == heldOne {
		writes = writes[:1]
	}
	members, errs := s.hold(r.ctx, a, &Transaction{Writes: writes})
	r.Must(cancellation(errs))
	if phase >= decided {
		_, _, err := s.commit(r.ctx, a, tx.Digest[:], encodeFinish(a, members))
		r.Must(err)
		r.Must(s.releaseAll(r.ctx, a, members[:phase-decided], committed))
	}
}

func TestATransactionOutlivesItsCoordinator(t *testing.T) {
	for name, phase := range map[string]int{"held one": heldOne, "held all": heldAll, "decided": decided, "released one": releasedOne, "released all": releasedAll} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				tx := &Transaction{Writes: r.setBoth(2), Token: "token"}
				r.runUntil(phase, tx)
				r.CutPower("a")
				value := 1
				if phase >= decided {
					value = 2
				}
				r.expect("at once", value)
				time.Sleep(2 * transactionLifetime)
				if got := r.records(); got != uint64(2*value) { // a commit is finished even if nobody meets its items
					r.T.Errorf("the stream has %d records, want %d", got, 2*value)
				}
				r.expect("after the deadline", value)

				repeat, err := r.stores["c"].Transact(r.ctx, tx)
				if err != nil || repeat != (phase >= decided) {
					r.T.Errorf("the client's retry: repeat is %t, error %v", repeat, err)
				}
				r.expect("after the retry", 2)
				r.awaitDelivery()
				if got := r.records(); got != 4 {
					r.T.Errorf("the stream ends with %d records, want 4", got)
				}
			})
		})
	}
}

func TestARetryIsNotFailedByItsOwnCommit(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := &Transaction{Writes: r.setBoth(2), Token: "token"}
		r.runUntil(releasedAll, tx)
		// The retry asked the ledger before that commit, and tested its conditions after.
		failed := []error{fault.New(fault.ConditionFailed, ""), nil}
		if err := r.stores["b"].unlessRepeat(r.ctx, tx, attempt{token: []byte(tx.Token)}, failed); err != nil {
			r.T.Error(err)
		}
	})
}

func TestARetryThatOvertakesItsTransactionIsNotCancelled(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := &Transaction{Writes: r.setBoth(2), Token: "token"}
		r.runUntil(heldAll, tx)
		if _, err := r.stores["b"].Transact(r.ctx, tx); !fault.Is(err, fault.TransactionInProgress) {
			r.T.Errorf("the same token: %v", err)
		}
		if _, err := r.stores["b"].Transact(r.ctx, &Transaction{Writes: tx.Writes, Token: "other"}); !fault.Is(err, fault.TransactionCanceled) {
			r.T.Errorf("another token: %v", err)
		}
		if _, err := r.stores["b"].Write(r.ctx, tx.Writes[0]); !fault.Is(err, fault.TransactionConflict) {
			r.T.Errorf("a single write: %v", err)
		}
	})
}

func TestASlowTransactionIsNotCancelledByNobody(t *testing.T) {
	for _, slow := range []time.Duration{2 * transactionLifetime, transactionLifetime + 2*commitGrace} {
		withRig(t, func(r *rig) {
			writes := r.setBoth(2)
			writes[0].Admit = func(*catalog.Table, Outcome) error {
				time.Sleep(slow)
				return nil
			}
			_, err := r.stores["a"].Transact(r.ctx, &Transaction{Writes: writes})
			if slow < commitGrace {
				r.Must(err)
				r.expect("after a late commit", 2)
				return
			}
			if !fault.Is(err, fault.Throttling) {
				r.T.Errorf("after its grace: %v", err)
			}
			r.expect("after its grace", 1)
		})
	}
}

func TestALargeTransactionIsLeftToItsRequestForAWhile(t *testing.T) {
	withRig(t, func(r *rig) {
		key := keyOf("x")
		_, err := r.stores["a"].Write(r.ctx, &Write{Table: r.table, Key: key, Put: key.With("v", item.Value{Type: item.String, Text: strings.Repeat("v", 200<<10)})})
		r.Must(err)
		r.awaitDelivery()
		members := slices.Repeat([]member{{table: r.table.Name, place: placeOf(r.table, nil, key)}}, 100)
		a, s := attempt{deadline: time.Now().Add(transactionLifetime)}, r.stores["b"]
		if !s.mayBeFinishing(r.ctx, a, members, nil) || s.mayBeFinishing(r.ctx, a, members[:10], nil) {
			r.T.Error("at once, only the large one should be left alone")
		}
		time.Sleep(transactionLifetime + largeFinishTime + time.Second)
		if s.mayBeFinishing(r.ctx, a, members, nil) {
			r.T.Error("it is left alone for good")
		}
	})
}
