// Package budget bounds the memory that a node's requests hold together.
//
// A request counts what it is about to allocate against its [Reservation]. That never blocks: if
// there is no room the request gets [ErrShort], drops what it has built, waits for all that it is
// known to need, and runs again. Only work that has changed nothing is therefore counted in this way.
// What outlives the point of no return is a [Hold], which cannot fail and keeps others waiting.
//
// Invariants:
//   - A request that stays within Allowance touches nothing shared.
//   - Waiters are served oldest first, and no newcomer passes them, so a large one does not starve.
//     Small requests have a pool of their own, so it does not hold them up either.
//   - A waiter holds only what it cannot drop, such as its body. If that keeps out an older waiter,
//     it is refused, so there is no deadlock.
//   - Work for peers has its own pools and waits for no other node, so there is none across nodes.
package budget

import "time"

// Allowance is what a request may use without drawing on the budget. The limits on
// connections and on requests in flight bound what such small ones hold.
const Allowance = 16 << 10

// Limits are the sizes of the pools, in bytes.
type Limits struct {
	// Large is also the most that one request of a client may hold.
	Small, Large         int64
	PeerSmall, PeerLarge int64
	// Allowance is lowered only by tests, so that their small requests draw on the pools.
	Allowance int64
}

// minMemory is the least that is divided. Its large pool has room for the largest request that a door takes.
const minMemory = 256 << 20

// Divide returns the requests' share of a node's memory.
func Divide(memory int64) Limits {
	memory = max(memory, minMemory)
	return Limits{Small: memory / 16, Large: memory / 4, PeerSmall: memory / 64, PeerLarge: memory / 16, Allowance: Allowance}
}

// A Budget is the memory of one node's requests. It is safe for concurrent use.
type Budget struct {
	// Clients is for the requests that the node coordinates.
	Clients Share
	// Peers is for its work as a replica. That is never too large: it runs alone if it must.
	Peers Share
}

// New returns a budget of which nothing is in use.
func New(limits Limits) *Budget {
	b := new(Budget)
	b.Clients.allowance = limits.Allowance
	b.Peers.allowance = limits.Allowance
	b.Clients.small = pool{name: "small", limit: limits.Small}
	b.Clients.large = pool{name: "large", limit: limits.Large}
	b.Peers.small = pool{name: "peer_small", limit: limits.PeerSmall}
	b.Peers.large = pool{name: "peer_large", limit: limits.PeerLarge, elastic: true}
	return b
}

// A Share is the part of a budget that one kind of work draws on.
type Share struct {
	small, large pool
	allowance    int64
}

// smallRequests is how many of the largest small requests fit in their pool.
const smallRequests = 8

func (s *Share) poolFor(bytes int64) *pool {
	if bytes <= s.small.limit/smallRequests {
		return &s.small
	}
	return &s.large
}

// Largest returns the most that one request may hold.
func (s *Share) Largest() int { return int(s.large.limit) }

// Contended reports whether any request is waiting for memory.
func (s *Share) Contended() bool { return s.small.stats().Waiting+s.large.stats().Waiting > 0 }

// Stats describes one pool.
type Stats struct {
	Pool        string
	Limit, Used int64
	Waiting     int
	// The rest count from the node's start. Refusals are of requests that found no room in time,
	// and TooLarge of those that never could.
	Waits, Refusals, TooLarge uint64
	Waited                    time.Duration
}

// Stats describes each pool.
func (b *Budget) Stats() []Stats {
	return []Stats{b.Clients.small.stats(), b.Clients.large.stats(), b.Peers.small.stats(), b.Peers.large.stats()}
}
