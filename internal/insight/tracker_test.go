package insight

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// bench is a tracker with a clock that the test moves, and seeded randomness.
type bench struct {
	*Tracker
	time time.Time
	rng  *rand.Rand
}

func newBench() *bench {
	b := &bench{time: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), rng: rand.New(rand.NewPCG(1, 2))}
	b.Tracker = NewTracker(func() time.Time { return b.time }, b.rng.Uint32)
	return b
}

func (t *Tracker) offer(r Request) {
	if weight := t.Sample(); weight > 0 {
		t.Count(r, weight)
	}
}

// run offers the requests that next makes, evenly spaced.
func (b *bench) run(perSecond, seconds int, next func() Request) {
	for range perSecond * seconds {
		b.offer(next())
		b.time = b.time.Add(time.Second / time.Duration(perSecond))
	}
}

func write(key string, units float64) func() Request {
	return func() Request { return Request{Key: []byte(key), Write: true, Bytes: 100, Units: units} }
}

func TestFivePercentOfAMillionKeysComesFirst(t *testing.T) {
	for _, perSecond := range []int{200, 200_000} {
		b, key := newBench(), make([]byte, 4)
		background := func() Request {
			binary.BigEndian.PutUint32(key, b.rng.Uint32N(1_000_000))
			return Request{Key: key, Units: 1}
		}
		b.run(perSecond/10, 58, background)
		b.run(perSecond, 4, func() Request {
			if b.rng.IntN(20) == 0 {
				return Request{Key: []byte("hot"), Units: 1}
			}
			return background()
		})
		first, want := b.Load().Keys[0], float64(perSecond)*4/20
		if string(first.Key) != "hot" || math.Abs(first.Reads-want) > 0.05*want+20 {
			t.Errorf("at %d a second the first key is %q with %.0f reads, want hot with about %.0f", perSecond, first.Key, first.Reads, want)
		}
	}
}

func TestHotPastTheLimitOnly(t *testing.T) {
	for _, c := range []struct {
		perSecond int
		units     float64
		suffixes  int
	}{{1000, 1, 1}, {500, 3, 2}, {2500, 1, 3}, {4, 400, 2}} {
		b := newBench()
		b.run(1, 40, write("other", 1)) // A quiet minute must not dilute the burst.
		b.run(c.perSecond, 5, write("key", c.units))
		for _, k := range b.Load().Keys {
			if peak := k.Peak(); string(k.Key) == "key" && (peak.Suffixes() != c.suffixes || peak.Hot() != (c.suffixes > 1)) {
				t.Errorf("%+v: got %+v", c, peak)
			}
		}
	}
}

func TestNodesAddUp(t *testing.T) {
	one, two := newBench(), newBench()
	one.run(400, 5, write("key", 2))
	two.run(400, 5, write("key", 2))
	sum := MergeLoads(one.Load(), two.Load())
	if k := sum.Keys[0]; len(sum.Keys) != 1 || k.Writes != 4000 || k.WrittenBytes != 400_000 || k.Peak().Write != 1600 || sum.Seconds != 5 {
		t.Errorf("got %+v of %+v", k, sum)
	}
}

func TestKeysAreForgottenAfterAMinute(t *testing.T) {
	b := newBench()
	b.run(1, 1, write("old", 1))
	b.time = b.time.Add(58 * time.Second)
	if n := len(b.Load().Keys); n != 1 {
		t.Errorf("%d keys after 59 s", n)
	}
	b.time = b.time.Add(time.Second)
	if n := len(b.Load().Keys); n != 0 {
		t.Errorf("%d keys after 60 s", n)
	}
	b.run(1, 1, write("old", 1)) // in the same sketch
	if load := b.Load(); load.Requests != 1 || load.Keys[0].Writes != 1 {
		t.Errorf("got %+v of %+v", load.Keys[0], load)
	}
}

func TestLongKeysStayApart(t *testing.T) {
	b, long := newBench(), strings.Repeat("x", 2000)
	b.run(2, 1, write(long+"a", 1))
	b.run(1, 1, write(long+"b", 1))
	keys := b.Load().Keys
	if len(keys) != 2 || !keys[0].Cut || len(keys[0].Key) != maxKeyBytes || keys[0].Token != row.Token([]byte(long+"a")) {
		t.Errorf("got %+v", keys)
	}
}

func TestUsageLastsAnHourOrTwoAndIsBounded(t *testing.T) {
	b, table := newBench(), row.TableID{1}
	b.offer(Request{Table: table, Write: true, Level: coordinator.Quorum, Traits: CQL | Null})
	for i := range 2 * maxTables {
		b.Count(Request{Table: row.TableID{2, byte(i), byte(i >> 8)}, Traits: CQL}, 1)
		b.CountQuery(&Query{Table: table, Text: strings.Repeat("?", i)})
	}
	b.time = b.time.Add(119 * time.Minute)
	u := b.Usage()
	if got := u.Table(table); got.Nulls != 1 || got.Writes[coordinator.Quorum] != 1 || len(u.tables) != maxTables || len(u.Queries(table)) != maxQueries {
		t.Errorf("got %+v, %d tables and %d queries", got, len(u.tables), len(u.queries))
	}
	b.time = b.time.Add(time.Minute)
	if got := b.Usage().Table(table); got != (TableUsage{}) {
		t.Errorf("after two hours: %+v", got)
	}
}

func TestGrowthSpansFiles(t *testing.T) {
	file := func(fromMinute, toMinute int64, key string) storage.FileStats {
		return storage.FileStats{File: compaction.File{Metadata: &sstable.Metadata{
			MinTimestamp: fromMinute * 60e6, MaxTimestamp: toMinute * 60e6, Largest: []sstable.Partition{{Key: row.Key(key), Size: 6000}},
		}}}
	}
	// The partition b was loaded in 20 minutes.
	files := []storage.FileStats{file(0, 5, "a"), file(95, 100, "a"), file(80, 100, "b")}
	got := largest(files, time.Unix(110*60, 0))
	if len(got) != 2 || got[0].Bytes != 12000 || got[0].Growth != 2 || got[1].Growth != 0 {
		t.Errorf("got %+v", got)
	}
	if got := largest(files, time.Unix(200*60, 0)); got[0].Growth != 0 {
		t.Errorf("long after the last write: %+v", got)
	}
}

func TestCountingDoesNotAllocate(t *testing.T) {
	b := newBench()
	if n := testing.AllocsPerRun(1000, func() {
		key := [1]byte{byte(b.rng.Uint32())}
		b.Count(Request{Key: key[:], Traits: CQL}, 1)
	}); n != 0 {
		t.Errorf("%v allocations a request", n)
	}
}

// BenchmarkRequest is what watching adds to one request of a busy node with many keys.
func BenchmarkRequest(b *testing.B) {
	tracker, key := NewTracker(time.Now, rand.Uint32), make([]byte, 8)
	for i := uint64(0); b.Loop(); i++ {
		binary.BigEndian.PutUint64(key, i)
		tracker.offer(Request{Key: key, Write: true, Bytes: 100, Units: 1, Traits: CQL})
	}
}
