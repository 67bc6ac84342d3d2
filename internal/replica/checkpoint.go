package replica

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	checkpointsName = "repair_checkpoints"
	// checkpointsLock is the key that is locked while the checkpoints change.
	checkpointsLock = 2
	// recentCheckpoints is how many are kept even if no mark names them: their repairs may be running.
	recentCheckpoints = 64
	// maxCheckpoints bounds all of them. A range whose checkpoint has gone is repaired in full.
	maxCheckpoints = 1024
)

// A RepairID names one repair, of any number of tables. It is random, and zero names none.
type RepairID uint64

// A checkpoint is where this node's log stood when a repair began. Once that repair has
// covered a range, all its replicas have whatever this node had of it before that position.
type checkpoint struct {
	repair RepairID
	at     storage.Position
	// void means that the node has since lost data or gained a range. The checkpoint is
	// kept, so that a message which comes twice cannot make it again at a later position.
	void bool
}

type checkpoints struct {
	list    atomic.Pointer[[]checkpoint] // oldest first
	version int64                        // the timestamp of the saved list; guarded by checkpointsLock
}

func indexOf(list []checkpoint, repair RepairID) int {
	return slices.IndexFunc(list, func(c checkpoint) bool { return c.repair == repair })
}

func (c *checkpoints) find(repair RepairID) (storage.Position, bool) {
	list := *c.list.Load()
	i := indexOf(list, repair)
	if repair == 0 || i < 0 || list[i].void {
		return 0, false
	}
	return list[i].at, true
}

func encodeCheckpoints(list []checkpoint) (value []byte) {
	for _, c := range list {
		value = binary.BigEndian.AppendUint64(value, uint64(c.repair))
		value = binary.AppendUvarint(value, uint64(c.at))
		value = codec.AppendBool(value, c.void)
	}
	return value
}

func (r *Replica) loadCheckpoints(ctx context.Context) error {
	cell, err := r.readState(ctx, checkpointsName)
	if err != nil {
		return err
	}
	var list []checkpoint
	in := codec.NewReader(cell.Value)
	for in.Len() > 0 {
		list = append(list, checkpoint{repair: RepairID(in.Uint64()), at: storage.Position(in.Uvarint()), void: in.Bool()})
	}
	r.checkpoints.version = cell.Timestamp
	r.checkpoints.list.Store(&list)
	return in.Err()
}

// editCheckpoints changes the checkpoints durably, and so syncs the log up to all of them.
func (r *Replica) editCheckpoints(ctx context.Context, edit func([]checkpoint) []checkpoint) error {
	if err := r.locks.Lock(ctx, checkpointsLock, lockPatience); err != nil {
		return err
	}
	defer r.locks.Unlock(checkpointsLock)
	list := edit(slices.Clone(*r.checkpoints.list.Load()))
	if len(list) == 0 {
		return nil
	}
	r.checkpoints.version++
	if err := r.WriteSynced(ctx, r.stateMutation(checkpointsName, encodeCheckpoints(list), r.checkpoints.version)); err != nil {
		return err
	}
	r.checkpoints.list.Store(&list)
	return nil
}

// Checkpoint remembers where the log stands as a repair of some tables begins, unless it has
// done so before. It lets go of the old checkpoints that are not among those still wanted.
func (r *Replica) Checkpoint(ctx context.Context, repair RepairID, tables []row.TableID, wanted map[RepairID]bool) error {
	at := r.store.Checkpoint(ctx, tables)
	return r.editCheckpoints(ctx, func(list []checkpoint) []checkpoint {
		if indexOf(list, repair) >= 0 {
			return list
		}
		return pruned(append(list, checkpoint{repair: repair, at: at}), wanted)
	})
}

func pruned(list []checkpoint, wanted map[RepairID]bool) (kept []checkpoint) {
	for i, c := range list {
		if wanted[c.repair] || len(list)-i <= recentCheckpoints {
			kept = append(kept, c)
		}
	}
	return kept[max(len(kept)-maxCheckpoints, 0):]
}

// VoidCheckpoints has the next repair of each of this node's ranges compare everything.
// It must be called when the node has lost data, and when it is given a range.
func (r *Replica) VoidCheckpoints(ctx context.Context) error {
	return r.editCheckpoints(ctx, func(list []checkpoint) []checkpoint {
		for i := range list {
			list[i].void = true
		}
		return list
	})
}
