// Package stripe has counts that many cores change at once. A count is one word until two cores
// meet at it. From then on it is spread over cache lines, and each goroutine keeps to one of them.
// Changing a count is therefore cheap, and reading it is not. All zero values are ready to use.
package stripe

import (
	"sync/atomic"
	"unsafe"
)

const (
	indexBits = 6
	// Count is the number of stripes.
	Count = 1 << indexBits

	cacheLine = 64
	// stackBits is the logarithm of the least size of a goroutine's stack.
	stackBits = 11
)

// Index returns a number below Count that seldom changes for one goroutine at one place in the code.
// Go does not tell which core is running, so it is a hash of where the goroutine's stack lies.
func Index() int {
	var onStack byte
	return int(uint64(uintptr(unsafe.Pointer(&onStack))) >> stackBits * 0x9e3779b97f4a7c15 >> (64 - indexBits))
}

// A Counter is a sum.
type Counter struct {
	base    atomic.Int64
	stripes atomic.Pointer[stripes] // nil until cores have met
}

type stripes [Count]struct {
	atomic.Int64
	_ [cacheLine - 8]byte
}

// Add adds n, and returns the part of the sum that it was added to.
func (c *Counter) Add(n int64) (part int64) {
	_, part = c.add(n)
	return part
}

// add also returns the word that it has changed.
func (c *Counter) add(n int64) (*atomic.Int64, int64) {
	if c.stripes.Load() == nil {
		old := c.base.Load()
		if c.base.CompareAndSwap(old, old+n) {
			return &c.base, old + n
		}
		c.stripes.CompareAndSwap(nil, new(stripes))
	}
	word := &c.stripes.Load()[Index()].Int64
	return word, word.Add(n)
}

// Load returns the sum. It includes every Add that has returned, and may include some that have not.
func (c *Counter) Load() int64 {
	sum := c.base.Load()
	if s := c.stripes.Load(); s != nil {
		for i := range s {
			sum += s[i].Load()
		}
	}
	return sum
}

// maxDrift is how far a stripe of a Gauge gets from zero before it is moved to the base.
const maxDrift = 32

// A Gauge is a sum that is compared with a limit about as often as it changes. While it is far
// from the limit, that reads only a word which is seldom written.
type Gauge struct{ sum Counter }

// Add adds n.
func (g *Gauge) Add(n int64) {
	word, part := g.sum.add(n)
	if word != &g.sum.base && (part >= maxDrift || part <= -maxDrift) {
		g.sum.base.Add(word.Swap(0))
	}
}

// Load returns the sum. It may be off by maxDrift for each Add that is running.
func (g *Gauge) Load() int64 { return g.sum.Load() }

// Below reports whether Load would return less than limit.
func (g *Gauge) Below(limit int64) bool {
	return g.sum.base.Load()+Count*maxDrift < limit || g.Load() < limit
}

// Holders counts those who use something, so that its owner can bar newcomers and find the
// moment at which the last has left.
type Holders struct {
	count Counter
	bars  atomic.Int32
}

// Join adds a holder, unless they are barred. One who is refused was counted for a moment, and so
// owes the owner what a [Holders.Leave] that returns true does.
func (h *Holders) Join() bool {
	word, _ := h.count.add(1)
	if !h.Barred() {
		return true
	}
	word.Add(-1) // in the same word, or Empty could see the subtraction without the addition
	return false
}

// Leave removes a holder, on any goroutine. If it returns true, the owner may be waiting for Empty.
func (h *Holders) Leave() (barred bool) {
	h.count.Add(-1)
	return h.Barred()
}

// Bar keeps newcomers out until each Bar has had its Unbar.
func (h *Holders) Bar() { h.bars.Add(1) }

// Unbar undoes one Bar.
func (h *Holders) Unbar() { h.bars.Add(-1) }

// Barred reports whether newcomers are kept out.
func (h *Holders) Barred() bool { return h.bars.Load() > 0 }

// Empty reports whether there is no holder. It is exact only while newcomers are barred.
func (h *Holders) Empty() bool { return h.count.Load() == 0 }
