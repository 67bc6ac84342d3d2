package budget

import "context"

// MinHold is the size up to which a Hold is not counted. Unlike a request, it may be one of many for each client.
const MinHold = 4 << 10

// A Hold counts memory that is in use already and cannot be given up, such as a write on its way to
// the replicas. It may overdraw the budget, and then keeps out new requests. The zero Hold holds nothing.
type Hold struct {
	pool  *pool
	bytes int64
}

// Hold counts bytes until Release, which must not wait for any request to get memory.
func (s *Share) Hold(bytes int) Hold {
	if bytes <= MinHold {
		return Hold{}
	}
	h := Hold{pool: s.poolFor(int64(bytes)), bytes: int64(bytes)}
	if s.small.overdrawn() {
		h.pool = &s.large // where requests now go, so they are kept out of that one too
	}
	h.pool.force(h.bytes)
	return h
}

// Release ends the hold. Further calls do nothing.
func (h *Hold) Release() {
	if h.pool != nil {
		h.pool.give(h.bytes)
		*h = Hold{}
	}
}

// AwaitSolvent waits until no Hold overdraws the share. It paces a request that makes one after another.
func (s *Share) AwaitSolvent(ctx context.Context) error {
	if err := s.small.awaitSolvent(ctx); err != nil {
		return err
	}
	return s.large.awaitSolvent(ctx)
}
