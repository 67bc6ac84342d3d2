package replica

import (
	"context"
	"encoding/hex"
)

const receiptPrefix = "receipt/"

// Lineage returns a name that changes whenever the replica may have lost something that it had.
// It is empty while the replica has gaps.
func (r *Replica) Lineage(ctx context.Context) (string, error) {
	if len(r.Incomplete()) > 0 {
		return "", nil
	}
	id, err := r.shardID(ctx)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(id[:]), nil
}

// A Receipt stands for a moment in the life of a store. A store that has it has come through that moment,
// and is not another one, or a copy from before. Numbers rise within a Series, which is random.
type Receipt struct {
	Series string `json:"series"`
	Number int64  `json:"number"`
}

// KeepReceipt stores a receipt for the present, durably. It belongs to feature level 5.
func (r *Replica) KeepReceipt(ctx context.Context, receipt Receipt) error {
	if _, err := r.store.Apply(ctx, r.stateMutation(receiptPrefix+receipt.Series, nil, receipt.Number)); err != nil {
		return err
	}
	// In a memtable that may never fill, it would keep the log from being deleted.
	return r.store.Flush(ctx, r.state.Storage)
}

// HasReceipt reports whether the store has kept a receipt, or a later one of its series.
func (r *Replica) HasReceipt(ctx context.Context, receipt Receipt) (bool, error) {
	cell, err := r.readState(ctx, receiptPrefix+receipt.Series)
	return receipt.Number > 0 && cell.Timestamp >= receipt.Number, err
}
