package coordinator

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Drain implements cluster.Mover. Only work under a key's lock has to be waited for: all
// else checks the epoch when it is done, and is routed again if that has been fenced off.
func (c *Coordinator) Drain(ctx context.Context, _ uint64) error { return c.replica.Drain(ctx) }

// Stream implements cluster.Mover.
func (c *Coordinator) Stream(ctx context.Context, t cluster.Transfer) error {
	state := c.cluster.State()
	keyspace := state.Schema.Keyspace(t.Keyspace)
	if keyspace == nil || state.Move == nil {
		return nil
	}
	tables := keyspace.SortedTables()
	// The node may have led counters in this range before, and not be given its own totals back.
	if since := state.Move.Since; slices.ContainsFunc(tables, (*schema.Table).IsCounter) && c.gaining.Load() != since {
		if err := c.replica.RetireShard(ctx); err != nil {
			return err
		}
		c.gaining.Store(since)
	}
	return c.copyRange(ctx, state, t, tables...)
}

// copyRange gives this node what a transfer's sources have of some tables, their ballot floors included.
func (c *Coordinator) copyRange(ctx context.Context, state *metadata.State, t cluster.Transfer, tables ...*schema.Table) error {
	if !c.cluster.Clock().Checked {
		return errUnchecked
	}
	s := &syncer{c: c, epoch: state.Epoch, nodes: append(slices.Clone(t.From), c.self), targets: []ring.NodeID{c.self}}
	floor, err := s.raiseFloors(ctx, 0)
	if err == nil {
		_, err = c.replica.RaiseFloor(ctx, floor)
	}
	if err != nil {
		return err
	}
	for _, table := range tables {
		err := s.syncRounds(ctx, table.Storage, spanOf(t.Range))
		if err == nil {
			err = s.syncData(ctx, table.Storage, spanOf(t.Range))
		}
		// A table that was truncated meanwhile has been written to both sides from its start.
		if err != nil && c.cluster.State().Schema.Stored(table.Storage) != nil {
			return fmt.Errorf("copying %s of %s: %w", t.Range, table, err)
		}
	}
	return nil
}

// Cleanup implements cluster.Mover.
func (c *Coordinator) Cleanup(ctx context.Context, state *metadata.State) error {
	for _, table := range state.Schema.Tables() {
		placement := state.Placement(table.Keyspace)
		if placement == nil {
			continue
		}
		var keep []row.KeyRange
		for _, held := range placement.Held(c.self) {
			keep = append(keep, spanOf(held).Keys())
		}
		if err := c.replica.Cleanup(ctx, table.Storage, keep); err != nil && !errors.Is(err, storage.ErrNoTable) {
			return fmt.Errorf("cleaning up %s: %w", table, err)
		}
	}
	return nil
}

// Handover implements cluster.Mover. An heir takes over this node's hints and logged batches.
func (c *Coordinator) Handover(ctx context.Context) error {
	for i, q := range c.queues() {
		nodes, err := q.discover(ctx)
		if err != nil {
			return err
		}
		for node := range nodes {
			err := q.drain(ctx, node, 0, func(ctx context.Context, node ring.NodeID, run []entry) ([]entry, error) {
				return run, c.bequeath(ctx, byte(i), node, run)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

var errHandingOver = errors.New("this node is leaving, and its hints may have been handed over already")

// handingOver reports whether a hint that is stored now may leave with this node.
func (c *Coordinator) handingOver() bool {
	state := c.cluster.State()
	return state.Node(c.self) == nil || state.Move != nil && state.Move.Leaving == c.self && state.Move.Phase == metadata.Cleanup
}

const batchesQueue = 1

// queues lists the queues in the order that numbers them on the wire.
func (c *Coordinator) queues() []*queue { return []*queue{&c.hints.queue, &c.batches} }

func (c *Coordinator) bequeath(ctx context.Context, queueNumber byte, node ring.NodeID, run []entry) error {
	state := c.cluster.State()
	heir := slices.IndexFunc(state.Nodes, func(n *metadata.Node) bool {
		return n.ID != c.self && n.Status == metadata.Normal && c.alive(n.ID)
	})
	if heir < 0 {
		return errors.New("no node is up to take over this one's hints")
	}
	payload := encodeAdopt(queueNumber, node, run...)
	_, err := c.call(ctx, transport.Message{To: state.Nodes[heir].ID, Verb: verbAdopt, Epoch: state.Epoch, Payload: payload}, bulkTimeout)
	return err
}

func encodeAdopt(queueNumber byte, node ring.NodeID, entries ...entry) []byte {
	payload := binary.AppendUvarint([]byte{queueNumber}, uint64(node))
	for _, e := range entries {
		payload = codec.AppendBytes(binary.AppendVarint(payload, e.id), e.mutations)
	}
	return payload
}

func (c *Coordinator) serveAdopt(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	queueNumber, node := int(r.Byte()), ring.NodeID(r.Uvarint())
	for r.Len() > 0 {
		e := entry{r.Varint(), r.Bytes()}
		if r.Err() != nil || queueNumber >= len(c.queues()) {
			return nil, codec.ErrMalformed
		}
		var err error
		// A batch's id is its coordinator's, and the same wherever it is kept. A hint's is its keeper's.
		if q := c.queues()[queueNumber]; q == &c.hints.queue {
			err = c.hints.adopt(ctx, node, e)
		} else {
			_, err = q.put(ctx, node, e)
		}
		if err != nil {
			return nil, err
		}
	}
	return reply, c.syncAll(ctx)
}
