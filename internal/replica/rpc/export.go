package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// An export is one run of bytes, which has the parts of many tables (parts.go). Its source makes them
// a window of chunks ahead (window.go), and the node that wants them asks for each (pull.go).

const (
	// MaxTransfers is how many exports a node serves at once, and how many a move pulls at once.
	// Each holds a window, so either kind takes a sixteenth of the memory budget at most.
	MaxTransfers = 4
	// windowChunks is how many chunks may be on their way. Of the largest size they
	// are 15 MiB, which keeps 300 MB a second going over a round trip of 50 ms.
	windowChunks = 64
	// maxChunkBytes lets a connection use its buffers again.
	maxChunkBytes = 240 << 10
	minChunkBytes = 1 << 10
	// exportLease is how long an export and its files are kept after the last word from the other node.
	exportLease = 20 * time.Second
)

var errNoExport = errors.New("the node has restarted, or has not heard from this one for too long")

// chunkBytes returns the largest chunk that this node's memory allows.
func (e *Endpoint) chunkBytes() int {
	const memoryShare = 16
	return int(min(max(e.replica.Store().Memory()/(memoryShare*MaxTransfers*windowChunks), minChunkBytes), maxChunkBytes))
}

// exports holds what this node is sending.
type exports struct {
	tasks      *wait.Tasks
	whole, cut atomic.Uint64 // bytes

	mu   sync.Mutex
	open map[uuid.UUID]*export
}

type export struct {
	*window
	lease *time.Timer
	end   context.CancelFunc
}

// ExportedBytes returns how much this node has sent of files as they were, and of files that it made for the purpose.
func (e *Endpoint) ExportedBytes() (whole, cut uint64) {
	return e.exports.whole.Load(), e.exports.cut.Load()
}

func (e *Endpoint) handleExports() {
	e.exports.tasks = wait.NewTasks()
	e.exports.open = map[uuid.UUID]*export{}
	e.Handle(VerbMeasure, e.Fenced(e.serveMeasure))
	e.Handle(VerbExport, e.Fenced(e.serveExport))
	e.Handle(VerbChunk, e.serveChunk)
	e.Handle(VerbLease, e.serveLease)
}

// eachSelection visits each table of some extents, in order. Live is false for one that is no replicated table now.
func (e *Endpoint) eachSelection(extents []replica.Extent, visit func(keys storage.Selection, live bool) error) error {
	held := map[*ring.Placement][]row.KeyRange{}
	for _, extent := range extents {
		keys := storage.Selection{Wanted: extent.Spans.Keys()}
		for _, keys.Table = range extent.Tables {
			placement := placementOf(e.cluster.State(), keys.Table)
			if placement != nil && held[placement] == nil {
				held[placement] = SpansOf(placement.Held(e.self)...).Keys()
			}
			keys.Held = held[placement]
			if err := visit(keys, placement != nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// placementOf returns the placement of a table's data or Paxos state, or nil.
func placementOf(state *metadata.State, id row.TableID) *ring.Placement {
	table := state.Schema.Stored(id)
	if table == nil {
		table = state.Schema.Stored(replica.RoundsTable(id))
	}
	if table == nil || table.Local {
		return nil
	}
	return state.Placement(table.Keyspace)
}

// SpansOf returns the tokens of some ranges of the ring.
func SpansOf(ranges ...ring.Range) (tokens replica.Spans) {
	for _, r := range ranges {
		tokens = tokens.Union(replica.Spans{{First: r.Start + 1, Last: r.End}})
	}
	return tokens
}

func (e *Endpoint) serveMeasure(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	extents, err := replica.ReadExtents(codec.NewReader(request.Payload))
	if err != nil {
		return Reply{}, err
	}
	inline.Leave(ctx)
	err = e.eachSelection(extents, func(keys storage.Selection, _ bool) error {
		bytes, _ := e.replica.Store().ExportBytes(keys) // a table that is gone has none
		body = binary.AppendUvarint(body, uint64(bytes))
		return nil
	})
	return Reply{Body: body}, err
}

func encodeExport(id uuid.UUID, chunkBytes int, extents []replica.Extent) []byte {
	return replica.AppendExtents(binary.AppendUvarint(id[:], uint64(chunkBytes)), extents...)
}

// serveExport begins an export, unless too many are under way. Asking twice does no harm.
func (e *Endpoint) serveExport(_ context.Context, request transport.Request, body []byte) (Reply, error) {
	in := codec.NewReader(request.Payload)
	id, chunkBytes := uuid.UUID(in.ID()), in.Uvarint()
	extents, err := replica.ReadExtents(in)
	if err != nil || chunkBytes < minChunkBytes {
		return Reply{}, codec.ErrMalformed
	}
	all := &e.exports
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open[id] == nil && len(all.open) < MaxTransfers {
		ctx, end := context.WithCancel(all.tasks.Context())
		x := &export{window: newWindow(ctx, int(min(chunkBytes, uint64(e.chunkBytes())))), end: end}
		x.lease = time.AfterFunc(exportLease, end)
		all.open[id] = x
		all.tasks.Go(func(context.Context) {
			defer all.forget(id)
			x.finish(panics.Survive(e.logger, func() error { return e.produce(ctx, request.Epoch, extents, x) }))
			<-ctx.Done()
		})
	}
	return Reply{Body: codec.AppendBool(body, all.open[id] != nil)}, nil
}

func (all *exports) forget(id uuid.UUID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open[id].lease.Stop()
	delete(all.open, id)
}

// renew returns an export, or nil, and begins its lease anew.
func (all *exports) renew(id uuid.UUID) *export {
	all.mu.Lock()
	defer all.mu.Unlock()
	x := all.open[id]
	if x != nil {
		x.lease.Reset(exportLease)
	}
	return x
}

// produce writes the parts of some extents, which are wanted under the placement of an epoch.
func (e *Endpoint) produce(ctx context.Context, epoch uint64, extents []replica.Extent, x *export) error {
	out := &partWriter{out: x, whole: &e.exports.whole, cut: &e.exports.cut}
	return e.eachSelection(extents, func(keys storage.Selection, live bool) error {
		send := func(part *storage.Part) error {
			// After a later step of a move this node may have given the keys up.
			if !e.cluster.State().PlacesAsAt(epoch) {
				return ErrStale
			}
			return out.part(keys.Table, part.Last, func() error { return part.Send(out) })
		}
		if live {
			err := e.replica.Export(ctx, keys, send)
			if !errors.Is(err, storage.ErrNoTable) {
				return err
			}
			if placementOf(e.cluster.State(), keys.Table) != nil {
				return fmt.Errorf("table %s is just being created or dropped", keys.Table)
			}
		}
		// A table that was truncated meanwhile has been written to both nodes from its start.
		return out.part(keys.Table, math.MaxInt64, func() error { return nil })
	})
}

func encodeChunkRequest(id uuid.UUID, taken, number uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(id[:], taken), number)
}

// serveChunk answers once the chunk has been made.
func (e *Endpoint) serveChunk(ctx context.Context, request transport.Request, _ []byte) (Reply, error) {
	in := codec.NewReader(request.Payload)
	id, taken, number := in.ID(), in.Uvarint(), in.Uvarint()
	if in.Err() != nil {
		return Reply{}, in.Err()
	}
	x := e.exports.renew(id)
	if x == nil {
		return Reply{}, errNoExport
	}
	if err := x.answer(ctx, request.Responder, taken, number); err != nil {
		return Reply{}, err
	}
	return Reply{}, transport.ErrAnswerLater
}

func encodeLease(id uuid.UUID, keep bool) []byte { return codec.AppendBool(id[:], keep) }

func (e *Endpoint) serveLease(_ context.Context, request transport.Request, body []byte) (Reply, error) {
	in := codec.NewReader(request.Payload)
	id, keep := in.ID(), in.Bool()
	if in.Err() != nil {
		return Reply{}, in.Err()
	}
	x := e.exports.renew(id)
	if x != nil && !keep {
		x.end()
	}
	return Reply{Body: body}, nil
}

// AdoptRounds stores as pending the open proposals in an update that has come in a file, where they may have been.
func (e *Endpoint) AdoptRounds(ctx context.Context, u *row.Update) error {
	if !mayBePending(e.cluster.State(), u) {
		return nil
	}
	return e.replica.AdoptRounds(ctx, u)
}
