package compaction

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

const tokenSpace = 1 << 40

// table follows a strategy on paper, for writes spread evenly over the tokens.
type table struct {
	t       *testing.T
	options schema.Compaction
	// live caps a sorted run over all tokens: beyond it, writes overwrite.
	live             int64
	files            []File
	lastID           uint64
	now              int64
	flushed, written int64
}

func (s *table) add(level int, first, last, size, timestamp int64) {
	s.lastID++
	f := File{ID: s.lastID, Level: level, Metadata: span(first, last, size)}
	f.MaxTimestamp, f.Created = timestamp, s.now
	s.files = append(s.files, f)
	s.written += size
}

func (s *table) flush(size int64) {
	s.flushed += size
	s.add(0, 0, tokenSpace-1, size, s.now*1e6)
}

// step runs one job, and checks that the levels stay disjoint.
func (s *table) step() bool {
	job, ok := Pick(s.options, s.files, Limits{Now: s.now})
	if !ok {
		if backlog := Backlog(s.options, s.files); backlog > 0 {
			s.t.Fatalf("writers wait (backlog %.2f) while there is no job", backlog)
		}
		return false
	}
	first, last, timestamp := int64(tokenSpace), int64(0), int64(0)
	for _, f := range job.Inputs {
		s.files = slices.DeleteFunc(s.files, func(g File) bool { return g.ID == f.ID })
		first, last, timestamp = min(first, f.First.Token()), max(last, f.Last.Token()), max(timestamp, f.MaxTimestamp)
		if f.Level = job.Level; job.Kind == Move {
			s.files = append(s.files, f)
		}
	}
	if job.Kind == Merge {
		width := last - first + 1
		size, n := min(totalSize(job.Inputs), int64(float64(s.live)*float64(width)/tokenSpace)+1), int64(1)
		if job.MaxFileSize > 0 {
			n = (size + job.MaxFileSize - 1) / job.MaxFileSize
		}
		for i := range n {
			s.add(job.Level, first+width*i/n, first+width*(i+1)/n-1, size/n+1, timestamp)
		}
	}
	for level, files := range newLevels(s.options, s.files).files[1:] {
		for i := 1; i < len(files); i++ {
			if files[i].First.Token() <= files[i-1].Last.Token() {
				s.t.Fatalf("files %d and %d overlap in level %d", files[i-1].ID, files[i].ID, level+1)
			}
		}
	}
	return true
}

func (s *table) settle() {
	const patience = 10_000
	for steps := 0; s.step(); steps++ {
		if steps > patience {
			s.t.Fatal("compaction does not settle")
		}
	}
}

func newTable(t *testing.T, strategy schema.Strategy, live int64) *table {
	o := schema.DefaultOptions().Compaction
	o.Strategy, o.Window = strategy, 100*time.Second
	return &table{t: t, options: o, live: live}
}

func TestLeveledKeepsMostDataInTheBottomLevel(t *testing.T) {
	for _, live := range []int64{500 * megabyte, 3000 * megabyte, 20_000 * megabyte} {
		s := newTable(t, schema.Leveled, live)
		var sum, worst, samples float64
		for s.flushed < 3*live {
			s.flush(32 * megabyte)
			s.settle()
			levels := newLevels(s.options, s.files).files
			above := 1 - float64(totalSize(levels[len(levels)-1]))/float64(totalSize(s.files))
			sum, worst, samples = sum+above, max(worst, above), samples+1
		}
		amplification := float64(s.written) / float64(s.flushed)
		t.Logf("%d MB: %.0f%% above the bottom, at worst %.0f%%; each byte written %.1f times",
			live/megabyte, 100*sum/samples, 100*worst, amplification)
		if worst > 0.08 || amplification > 30 {
			t.Error("over the bounds")
		}
	}
}

func TestSizeTieredGrowsLogarithmically(t *testing.T) {
	s := newTable(t, schema.SizeTiered, math.MaxInt64/2)
	for range 4 * 4 * 4 * 4 {
		s.flush(64 * megabyte)
		if s.settle(); len(s.files) > 3*4 {
			t.Fatalf("%d files in four tiers", len(s.files))
		}
	}
	if len(s.files) != 1 || s.written/s.flushed != 5 {
		t.Errorf("%d files, each byte written %d times; want 1 and 5", len(s.files), s.written/s.flushed)
	}
}

func TestTimeWindowLeavesOneFileAWindow(t *testing.T) {
	s := newTable(t, schema.TimeWindow, math.MaxInt64/2)
	for ; s.now < 1000; s.now += 7 {
		s.flush(64 * megabyte)
		s.settle()
	}
	s.now += 100
	if s.settle(); len(s.files) != 10 {
		t.Errorf("%d files for 10 windows", len(s.files))
	}
}

func TestChangesOfStrategySettle(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for range 20 {
		s := newTable(t, schema.Leveled, r.Int64N(5000*megabyte)+megabyte)
		for range 200 {
			s.now += r.Int64N(20)
			switch r.IntN(20) {
			case 0:
				s.options.Strategy = schema.Strategy(r.IntN(3))
				s.options.SSTableBytes, s.options.Fanout = (20+r.Int64N(200))*megabyte, 2+r.IntN(10)
			case 1:
				s.settle()
			case 2, 3, 4, 5:
				s.step()
			default:
				s.flush(1 + r.Int64N(200*megabyte))
			}
		}
		s.settle()
	}
}
