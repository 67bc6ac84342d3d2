package insight

import (
	"time"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// The last minute is kept as slots, which begin at the same moments on every node.
	slots      = 12
	slotLength = 5 * time.Second

	sets = 64
	ways = 8
	// maxKeyBytes is how much of a key is kept. Its token tells it from others.
	maxKeyBytes = 184
)

func slotOf(t time.Time) uint64 { return uint64(t.UnixNano() / int64(slotLength)) }

// A sketch finds the heaviest keys of one slot by Space-Saving (Metwally, Agrawal and
// El Abbadi, 2005): a new key takes the lightest counter, and inherits its rank.
// A key may use only the counters of one set, so no index or heap is needed, and
// it is sure to be kept once it has an eighth of that set's load.
type sketch struct {
	number   uint64 // of the slot
	began    int64  // the first request's time, in nanoseconds
	requests float64
	sets     [sets]set
}

// A set keeps what every sample compares in two cache lines.
type set struct {
	tokens   [ways]int64
	ranks    [ways]float64 // zero for a free counter
	counters [ways]counter
}

// A counter has what a key did since it took the counter, so it never overstates.
type counter struct {
	table         row.TableID
	reads, writes tally
	keyLength     int
	key           [maxKeyBytes]byte
}

type tally struct{ requests, bytes, units float64 }

func (s *sketch) add(now time.Time, r *Request, token int64, weight float64) {
	if number := slotOf(now); number != s.number {
		s.number, s.began, s.requests = number, now.UnixNano(), 0
		for i := range s.sets {
			clear(s.sets[i].ranks[:])
		}
	}
	s.requests += weight
	set := &s.sets[(uint64(token)^uint64(r.Table[0]))%sets]
	way := set.claim(r, token)
	// A few large items make a key as hot as many small ones do.
	set.ranks[way] += weight * max(1, r.Units)
	t := &set.counters[way].reads
	if r.Write {
		t = &set.counters[way].writes
	}
	t.requests += weight
	t.bytes += weight * float64(r.Bytes)
	t.units += weight * r.Units
}

// claim returns the key's counter, which it takes from the lightest key if it has none.
func (s *set) claim(r *Request, token int64) (lightest int) {
	for way := range ways {
		if s.tokens[way] == token && s.ranks[way] > 0 && s.counters[way].table == r.Table {
			return way
		}
		if s.ranks[way] < s.ranks[lightest] {
			lightest = way
		}
	}
	c := &s.counters[lightest]
	s.tokens[lightest], c.table, c.reads, c.writes, c.keyLength = token, r.Table, tally{}, tally{}, len(r.Key)
	copy(c.key[:], r.Key)
	return lightest
}

// seconds returns how long the slot had run by now, since its first request. It is at
// least one, or a few requests in quick succession would pass for a flood.
func (s *sketch) seconds(now time.Time) float64 {
	end := min(now.UnixNano(), int64(s.number+1)*int64(slotLength))
	return max(1, time.Duration(end-s.began).Seconds())
}
