package budget

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/wait"
)

const (
	// minDraw is the least by which a reservation grows, so that it seldom visits its pool.
	minDraw = 32 << 10
	// usualCopies is how often a request holds a large value: as it is stored, as a row, and in a reply.
	usualCopies = 3
	// maxReruns bounds how often a request runs again with no more memory, as it does once it is narrowed.
	maxReruns = 4
)

// A Reservation is the memory of one request. Take and Give are safe for concurrent use, and count
// nothing on a nil Reservation. The other methods are for the request's own goroutine, while it has no other.
type Reservation struct {
	share     *Share
	allowance int64
	patience  time.Duration // what is left of it

	used atomic.Int64
	held atomic.Int64 // of pool; it covers what is used beyond the allowance

	mu   sync.Mutex
	pool *pool // nil if nothing is held
	// need is the most that the request has been short of, and wish what it is likely to come to.
	need, wish int64
	since      time.Time // of its first wait
	reruns     int
	narrowed   bool
}

// Begin starts a request that may wait for memory for so long in all. It must end with End.
func (r *Reservation) Begin(share *Share, patience time.Duration) {
	r.share = share
	r.allowance = share.allowance
	r.patience = patience
}

// End gives back all that the request holds. The reservation may then begin again.
func (r *Reservation) End() {
	r.Keep(0)
	r.need, r.wish = 0, 0
	r.since = time.Time{}
	r.reruns = 0
	r.narrowed = false
}

// Used returns the bytes that have been taken and not given back.
func (r *Reservation) Used() int { return int(r.used.Load()) }

// Spare returns the bytes that can be taken without drawing on the budget.
func (r *Reservation) Spare() int {
	if r == nil {
		return 0
	}
	return int(r.allowance + r.held.Load() - r.used.Load())
}

// Take counts bytes that are about to be allocated. It never blocks, and fails with ErrShort.
func (r *Reservation) Take(bytes int) error {
	if r == nil || r.used.Add(int64(bytes)) <= r.allowance+r.held.Load() {
		return nil
	}
	return r.draw(int64(bytes))
}

// Give undoes a Take. The request keeps the memory for its next.
func (r *Reservation) Give(bytes int) {
	if r != nil {
		r.used.Add(-int64(bytes))
	}
}

// Fit makes room for bytes that the request allocates and drops again before it takes more. It fails with ErrShort.
func (r *Reservation) Fit(bytes int) error {
	if err := r.Take(bytes); err != nil {
		return err
	}
	r.Give(bytes)
	return nil
}

// draw has the pool cover a step that has been added to what is used, or else takes the step back.
func (r *Reservation) draw(step int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	need := r.used.Load() - r.allowance
	if need <= r.held.Load() || r.growTo(need) {
		return nil
	}
	r.used.Add(-step)
	r.need = max(r.need, need)
	r.wish = max(r.wish, 2*need, usualCopies*step+minDraw)
	return ErrShort
}

// growTo tries the pool that suits the need. A small request may also use what large ones leave.
func (r *Reservation) growTo(need int64) bool {
	p := r.poolFor(need)
	return r.growIn(p, need) || p != &r.share.large && r.growIn(&r.share.large, need)
}

func (r *Reservation) growIn(p *pool, need int64) bool {
	granted := p.grow(r.heldIn(p), need, need+max(need/8, minDraw))
	if granted > 0 {
		r.moveTo(p, granted)
	}
	return granted > 0
}

// poolFor never leads from the large pool to the small, so that their waiters cannot wait for each other.
func (r *Reservation) poolFor(bytes int64) *pool {
	if r.pool == &r.share.large {
		return r.pool
	}
	return r.share.poolFor(bytes)
}

func (r *Reservation) heldIn(p *pool) int64 {
	if r.pool != p {
		return 0
	}
	return r.held.Load()
}

// moveTo notes what a pool has granted, in place of all that was held.
func (r *Reservation) moveTo(p *pool, granted int64) {
	if r.pool != nil && r.pool != p {
		r.pool.give(r.held.Load())
	}
	r.pool = p
	r.held.Store(granted)
}

// Keep says that the request has dropped all but so many bytes, and lets others have the rest.
// Its claims must not be used again.
func (r *Reservation) Keep(bytes int) {
	r.used.Store(int64(bytes))
	if r.pool == nil {
		return
	}
	keep := max(int64(bytes)-r.allowance, 0)
	surplus := r.held.Load() - keep
	if surplus <= 0 {
		return
	}
	r.held.Store(keep)
	r.pool.give(surplus)
	if keep == 0 {
		r.pool = nil
	}
}

// Await follows ErrShort, once the request has dropped all but kept bytes. It returns when the
// request may run again, or else an error that holds ErrOverloaded or ErrTooLarge.
func (r *Reservation) Await(ctx context.Context, kept int) error {
	r.Keep(kept)
	p := r.poolFor(r.wish)
	if r.need > p.limit && !p.elastic {
		p.count(func(s *Stats) { s.TooLarge++ })
		return tooLarge(r.need, p.limit)
	}
	if !r.awaitTurn(ctx, p) {
		p.count(func(s *Stats) { s.Refusals++ })
		return overloaded(r.need+r.allowance, p.limit)
	}
	return nil
}

func (r *Reservation) awaitTurn(ctx context.Context, p *pool) bool {
	if r.need <= r.held.Load() {
		r.reruns++
		return r.reruns <= maxReruns
	}
	began := time.Now()
	if r.since.IsZero() {
		r.since = began
	}
	granted := p.await(ctx, &waiter{since: r.since, held: r.heldIn(p), need: r.need, wish: r.wish}, r.patience)
	r.patience -= time.Since(began)
	if granted > 0 {
		r.moveTo(p, granted)
	}
	return granted > 0
}

// Retry runs attempt until it is not short of memory, or the request is refused. An attempt that
// fails with ErrShort must have changed nothing, and must keep none of what it allocated.
func (r *Reservation) Retry(ctx context.Context, attempt func() error) error {
	if r == nil {
		return attempt()
	}
	kept := r.Used()
	for {
		err := attempt()
		if !errors.Is(err, ErrShort) {
			return err
		}
		if err := r.Await(ctx, kept); err != nil {
			return err
		}
	}
}

// Reserve is a Take that waits.
func (r *Reservation) Reserve(ctx context.Context, bytes int) error {
	return r.Retry(ctx, func() error {
		err := r.Take(bytes)
		if err != nil {
			r.wish = r.need // the size is known
		}
		return err
	})
}

// Narrow follows ErrShort in work that ran side by side, and is now to run one part at a time.
// It forgets how much the request was short of.
func (r *Reservation) Narrow() {
	r.need, r.wish = 0, 0
	r.narrowed = true
}

// Narrowed reports whether Narrow has been called.
func (r *Reservation) Narrowed() bool { return r != nil && r.narrowed }

// All is [wait.AllOn] for attempts as Retry takes them, each of which gives back what it does not
// keep. Those that are short of memory side by side then run one at a time.
func (r *Reservation) All(ctx context.Context, spawn func(func()), n int, attempt func(i int) error) []error {
	errs := wait.AllOn(ctx, spawn, n, attempt)
	var refusal error
	for i := range errs {
		if !errors.Is(errs[i], ErrShort) {
			continue
		}
		if refusal != nil {
			errs[i] = refusal
			continue
		}
		r.Narrow()
		errs[i] = r.Retry(ctx, func() error { return attempt(i) })
		if errors.Is(errs[i], ErrOverloaded) {
			refusal = errs[i]
		}
	}
	return errs
}
