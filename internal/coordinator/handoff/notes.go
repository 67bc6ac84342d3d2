package handoff

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// maxNoteBytes bounds the notes, each of which takes its address and noteOverhead.
	maxNoteBytes = 16 << 20
	noteOverhead = 128
	// notesLane is the one lane of the outbox's queue.
	notesLane ring.NodeID = 0
)

// A note stands for a message that this replica holds.
type note struct {
	id      int64
	address string // the row's key as bytes, and then its clustering; empty once it is forgotten
	token   int64
	size    int       // of the message's payload
	came    time.Time // by the monotonic clock, which no setting of the time disturbs
	since   time.Time // when it came, or was last sent
	sent    int       // how often it has been found overdue
}

func appendAddress(dst []byte, key row.Key, clustering []byte) []byte {
	return append(codec.AppendBytes(dst, key), clustering...)
}

func (n *note) message() *Message {
	r := codec.NewReader([]byte(n.address))
	key := r.Bytes()
	return messageAt(key, r.Rest())
}

// notes lists the messages that this replica holds, so that the overdue ones are found
// without a scan of the table and its tombstones. They are the entries of the outbox's queue.
type notes struct {
	queue  *queue
	nextID func() int64

	mu        sync.Mutex
	inOrder   []*note // of id, with some that are forgotten
	byAddress map[string]*note
	bytes     int
	scratch   []byte
}

func (ns *notes) init(q *queue, nextID func() int64) {
	ns.queue = q
	ns.nextID = nextID
	ns.byAddress = map[string]*note{}
}

// add notes a message, unless it is noted already. It reports false if there is no room.
func (ns *notes) add(key row.Key, clustering []byte, size int) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.scratch = appendAddress(ns.scratch[:0], key, clustering)
	if ns.byAddress[string(ns.scratch)] != nil {
		return true
	}
	if ns.bytes >= maxNoteBytes {
		return false
	}
	now := time.Now()
	n := &note{id: ns.nextID(), address: string(ns.scratch), token: key.Token(), size: size, came: now, since: now}
	ns.inOrder = append(ns.inOrder, n)
	ns.byAddress[n.address] = n
	ns.bytes += len(n.address) + noteOverhead
	ns.queue.added(notesLane, entry{id: n.id})
	return true
}

func (ns *notes) forget(key row.Key, clustering []byte) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.scratch = appendAddress(ns.scratch[:0], key, clustering)
	n := ns.byAddress[string(ns.scratch)]
	if n == nil {
		return
	}
	delete(ns.byAddress, n.address)
	ns.bytes -= len(n.address) + noteOverhead
	n.address = ""
	if len(ns.inOrder) > 2*len(ns.byAddress) {
		ns.inOrder = slices.DeleteFunc(ns.inOrder, func(n *note) bool { return n.address == "" })
	}
}

// backlog is exact, where the queue's is only as of its last pass.
func (ns *notes) backlog() Backlog {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	oldest := slices.IndexFunc(ns.inOrder, func(n *note) bool { return n.address != "" })
	if oldest < 0 {
		return Backlog{}
	}
	return Backlog{Depth: int64(len(ns.byAddress)), Age: time.Since(ns.inOrder[oldest].came)}
}

// from returns the notes from an id on. The caller holds mu.
func (ns *notes) from(id int64) []*note {
	first, _ := slices.BinarySearchFunc(ns.inOrder, id, func(n *note, id int64) int { return cmp.Compare(n.id, id) })
	return ns.inOrder[first:]
}

// read is the queue's.
func (ns *notes) read(_ context.Context, _ ring.NodeID, from int64) (run []entry, _ error) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	size := 0
	for _, n := range ns.from(from) {
		if fullResend(len(run), size) {
			break
		}
		if n.address != "" {
			run = append(run, entry{id: n.id})
			size += n.size
		}
	}
	return run, nil
}

// takeOverdue returns the messages of a run that are overdue, without their payloads, and counts them as sent.
func (ns *notes) takeOverdue(run []entry, overdue func(*note) bool) (messages []*Message) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for _, n := range ns.from(run[0].id) {
		if n.id > run[len(run)-1].id {
			break
		}
		if n.address != "" && overdue(n) {
			n.since = time.Now()
			n.sent++
			messages = append(messages, n.message())
		}
	}
	return messages
}
