package admission

import "sync/atomic"

// Uncounted is the size up to which a request need not draw on a Budget: the limits on
// connections and on waiting requests bound what such small ones hold.
const Uncounted = 4 << 10

// A Budget bounds the bytes that requests in flight hold together. It is safe for concurrent use.
type Budget struct {
	Limit int64
	held  atomic.Int64
}

// Take claims n bytes, or reports false and claims none.
func (b *Budget) Take(n int64) bool {
	if b.held.Add(n) > b.Limit {
		b.held.Add(-n)
		return false
	}
	return true
}

// Give returns bytes that were taken.
func (b *Budget) Give(n int64) { b.held.Add(-n) }
