package memtable

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
)

// A memtable has about four shards for each core, within these bounds. Each costs a small table memory.
const (
	minShardBits = 5
	maxShardBits = 8
)

var shardBits = uint(min(max(bits.Len(uint(4*runtime.GOMAXPROCS(0)-1)), minShardBits), maxShardBits))

func shardOf(key row.Key) uint64 { return position(key) >> (64 - shardBits) }

// Locks guard the shards. The memtables of all tables share one set, so that a
// single lock makes a mutation of several tables visible at once.
type Locks [1 << maxShardBits]Lock

// For returns the lock of a key's shard.
func (l *Locks) For(key row.Key) *Lock { return &l[shardOf(key)] }

// A Lock is what writers of a shard hold. It is also a sequence lock: a reader that finds the same
// even version before and after it has entered a partition has met no writer.
type Lock struct {
	mu      sync.Mutex // which readers take alone, if they must
	version atomic.Uint64
	_       [48]byte // a cache line each
}

// Lock begins a write.
func (l *Lock) Lock() {
	l.mu.Lock()
	l.version.Add(1)
}

// Unlock ends it.
func (l *Lock) Unlock() {
	l.version.Add(1)
	l.mu.Unlock()
}
