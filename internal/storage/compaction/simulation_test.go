package compaction

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

const gigabyte = 1 << 30

// table follows a strategy on paper, for writes spread evenly over the tokens.
type table struct {
	t       *testing.T
	options schema.Compaction
	// live caps a sorted run over all tokens: beyond it, writes overwrite.
	live             int64
	reclaim          bool
	files            []File
	lastID           uint64
	now              int64
	flushed, written int64
	largestJob       float64 // as a share of the table, once that is large
}

func newTable(t *testing.T, strategy schema.Strategy, live int64) *table {
	o := schema.DefaultOptions().Compaction
	o.Strategy, o.Window = strategy, 100*time.Second
	return &table{t: t, options: o, live: live}
}

func (s *table) layout() Layout { return LayoutFor(s.options, totalSize(s.files), DefaultMinFileBytes) }

// spread returns the files that so many bytes in a shard make at a depth.
func (s *table) spread(over Shard, depth int, size, timestamp int64) (files []File) {
	shards := over.within(depth)
	for _, shard := range shards {
		s.lastID++
		f := fileOf(shard, size/int64(len(shards))+1)
		f.ID, f.MaxTimestamp, f.Created = s.lastID, timestamp, s.now
		files = append(files, f)
	}
	s.written += size
	s.files = append(s.files, files...)
	return files
}

func (s *table) flush(size int64) {
	s.flushed += size
	s.spread(Shard{}, s.layout().DepthFor(Shard{}, size), size, s.now*1e6)
}

func except(files, some []File) []File {
	return slices.DeleteFunc(files, func(f File) bool { return slices.ContainsFunc(some, func(g File) bool { return g.ID == f.ID }) })
}

func (s *table) run(job Job) []File {
	if size := totalSize(s.files); size > filesPerTable*DefaultMinFileBytes {
		s.largestJob = max(s.largestJob, float64(totalSize(job.Inputs))/float64(size))
	}
	var timestamp int64
	for _, f := range job.Inputs {
		timestamp = max(timestamp, f.MaxTimestamp)
	}
	s.files = except(s.files, job.Inputs)
	over := enclosing(job.Inputs)
	if over.Depth > job.Depth {
		over = ShardAt(job.Inputs[0].First, job.Depth)
	}
	return s.spread(over, job.Depth, min(totalSize(job.Inputs), s.live>>(childBits*over.Depth)), timestamp)
}

func (s *table) step() bool {
	job, ok := Pick(s.options, s.files, Limits{Layout: s.layout(), Now: s.now, Room: math.MaxInt64, Reclaim: s.reclaim})
	if ok {
		s.run(job)
	} else if backlog := Backlog(s.options, s.files, s.layout()); backlog > 0 {
		s.t.Fatalf("writers wait (backlog %.2f) while there is no job", backlog)
	}
	return ok
}

func (s *table) settle() {
	const patience = 10_000
	for steps := 0; s.step(); steps++ {
		if steps > patience {
			s.t.Fatal("compaction does not settle")
		}
	}
}

// runs returns the most files that may hold one partition.
func (s *table) runs() int {
	return s.layout().arrange(s.files).deepest(func(files []File) int { return len(files) })
}

func (s *table) amplification() float64 { return float64(s.written) / float64(s.flushed) }

func TestLeveledKeepsMostDataInOneRun(t *testing.T) {
	for _, live := range []int64{500 * megabyte, 3 * gigabyte, 20 * gigabyte} {
		s := newTable(t, schema.Leveled, live)
		var worst float64
		for s.flushed < 2*live {
			s.flush(64 * megabyte)
			s.settle()
			root := s.layout().arrange(s.files)
			worst = max(worst, float64(root.surplus())/float64(root.size))
		}
		t.Logf("%d MB: at worst %.0f%% beside the run; each byte written %.1f times; jobs of up to %.1f%%",
			live/megabyte, 100*worst, s.amplification(), 100*s.largestJob)
		if worst > 0.05 || s.amplification() > 22 || s.largestJob > 1.0/32 {
			t.Error("over the bounds")
		}
	}
}

func TestSizeTieredGrowsLogarithmicallyInSmallJobs(t *testing.T) {
	s := newTable(t, schema.SizeTiered, math.MaxInt64/2)
	most := 0
	for range 512 {
		s.flush(200 * megabyte)
		s.settle()
		most = max(most, s.runs())
	}
	t.Logf("%d files, up to %d a partition; each byte written %.1f times; jobs of up to %.1f%%", len(s.files), most, s.amplification(), 100*s.largestJob)
	if most > 20 || s.amplification() > 5 || s.largestJob > 1.0/32 || len(s.files) > 10*filesPerTable {
		t.Error("over the bounds")
	}
}

func TestOverwritesAreReclaimedWhenSpaceIsShort(t *testing.T) {
	const live = 20 * gigabyte
	for _, strategy := range []schema.Strategy{schema.SizeTiered, schema.Leveled, schema.TimeWindow} {
		s := newTable(t, strategy, live)
		for s.flushed < live*3/2 {
			s.flush(200 * megabyte)
			s.reclaim = totalSize(s.files) > live*105/100
			if s.settle(); totalSize(s.files) > live*106/100 {
				t.Fatalf("%v: %d MB on disk", strategy, totalSize(s.files)/megabyte)
			}
		}
	}
}

func TestMajorLeavesOneRunInSmallJobs(t *testing.T) {
	s := newTable(t, schema.SizeTiered, math.MaxInt64/2)
	for range 110 {
		s.flush(200 * megabyte)
		s.settle()
	}
	before := s.written
	for files, layout := slices.Clone(s.files), s.layout(); len(files) > 0; {
		job, final := NextMajor(s.options, files, layout)
		output := s.run(job)
		if files = except(files, job.Inputs); !final {
			files = append(files, output...)
		}
	}
	if cost := float64(s.written-before) / float64(s.flushed); s.runs() != 1 || s.largestJob > 1.0/32 || cost < 1 || cost > 1.5 {
		t.Errorf("%d runs, after jobs of up to %.1f%% that wrote each byte %.2f times", s.runs(), 100*s.largestJob, cost)
	}
}

func TestTimeWindowLeavesOneRunAWindow(t *testing.T) {
	s := newTable(t, schema.TimeWindow, math.MaxInt64/2)
	for ; s.now < 1000; s.now += 7 {
		s.flush(64 * megabyte)
		s.settle()
	}
	s.now += 100
	if s.settle(); s.runs() != 10 {
		t.Errorf("%d runs for 10 windows", s.runs())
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
				s.options.Strategy, s.reclaim = schema.Strategy(r.IntN(3)), r.IntN(4) == 0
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
