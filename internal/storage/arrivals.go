package storage

import (
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// maxArrivals bounds a table's list. Beyond it, old entries are joined.
	maxArrivals = 32
	// stillArriving is the position of files that are being adopted: they may show after any position.
	stillArriving Position = math.MaxInt64
)

// An arrival says how old the writes were that a table received up to a log position, and after the arrival before.
type arrival struct {
	UpTo   Position `json:"up_to"`
	Oldest int64    `json:"oldest"`
}

// arrivals rise in both position and timestamp. A list is never changed.
type arrivals []arrival

// OldestSince returns a timestamp at or below that of every write and deletion, logged or adopted, that a
// table has received after a durable log position. It is math.MaxInt64 if there is none, and is as fine as the flushes.
func (s *Store) OldestSince(id row.TableID, after Position) int64 {
	t, err := s.table(id)
	if err != nil {
		return math.MinInt64
	}
	s.mu.Lock()
	v, flushed := t.view.Load(), t.arrivals
	s.mu.Unlock()
	if v == nil {
		return math.MinInt64
	}
	oldest := int64(math.MaxInt64)
	if i := slices.IndexFunc(flushed, func(a arrival) bool { return a.UpTo > after }); i >= 0 {
		oldest = flushed[i].Oldest
	}
	for _, b := range v.buffers {
		oldest = min(oldest, b.OldestWrite())
	}
	return oldest
}

// with returns the list with a further arrival.
func (list arrivals) with(next arrival) arrivals {
	if len(list) > 0 {
		next.UpTo = max(next.UpTo, list[len(list)-1].UpTo)
	}
	// An earlier entry that is no older can never be the answer.
	list = slices.DeleteFunc(slices.Clone(list), func(a arrival) bool { return a.Oldest >= next.Oldest })
	if len(list) > 0 && list[len(list)-1].UpTo == next.UpTo {
		return list
	}
	list = append(list, next)
	if len(list) > maxArrivals {
		i := list.cheapestToJoin()
		list[i].Oldest = list[i-1].Oldest
		list = slices.Delete(list, i-1, i)
	}
	return list
}

// cheapestToJoin returns the entry that, joined to the one before, covers the least log for its age.
func (list arrivals) cheapestToJoin() (best int) {
	lowest, end := math.Inf(1), list[len(list)-1].UpTo
	for i := 2; i < len(list); i++ {
		if cost := float64(list[i].UpTo-list[i-2].UpTo) / float64(end-list[i].UpTo+1); cost < lowest {
			best = i
			lowest = cost
		}
	}
	return best
}

// endingBy returns the list as it is once nothing is arriving any more, and the log ends at tail.
func (list arrivals) endingBy(tail Position) (ended arrivals) {
	for _, a := range list {
		a.UpTo = min(a.UpTo, tail+1)
		ended = ended.with(a)
	}
	return ended
}

func oldestIn(files []*file) int64 {
	oldest := int64(math.MaxInt64)
	for _, f := range files {
		oldest = min(oldest, f.meta.MinTimestamp)
	}
	return oldest
}
