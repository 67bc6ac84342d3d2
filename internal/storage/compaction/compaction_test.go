package compaction

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

const megabyte = 1 << 20

// TestScripts runs testdata. The commands are pick, major and backlog, and the input has a line
// for each file:
//
//	ID [x=COPIES] [shard=PATH] [mb=N] [live=MB] [keys=A-B] [written=A-B] [created=T] [expires=T] [dead=PERCENT]
//
// A shard is named by the child, 1 to 4, that is taken at each depth. Keys are thousandths of the ring.
// Files are cut only with cut=MB. Times are seconds. A file with dead= has that share of tombstones from time 0.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			o, limits := parseOptions(t, d)
			files := parseFiles(t, d.Input)
			switch d.Cmd {
			case "pick":
				if job, ok := Pick(o, files, limits); ok {
					return formatJob(job)
				}
				return "nothing"
			case "major":
				job, final := NextMajor(o, files, limits.Layout)
				return fmt.Sprint(formatJob(job), ", final: ", final)
			case "backlog":
				return fmt.Sprintf("%.2f", Backlog(o, files, limits.Layout))
			}
			return "unknown command"
		})
	})
}

func parseOptions(t *testing.T, d *datadriven.TestData) (schema.Compaction, Limits) {
	o := schema.DefaultOptions().Compaction
	o.Window, o.TombstoneInterval = 100*time.Second, 100*time.Second
	o.Disabled, o.UncheckedTombstones = d.HasArg("disabled"), d.HasArg("unchecked")
	if d.HasArg("leveled") {
		o.Strategy = schema.Leveled
	} else if d.HasArg("windows") {
		o.Strategy = schema.TimeWindow
	}
	d.MaybeScanArgs(t, "max", &o.MaxThreshold)
	limits := Limits{OldestElsewhere: math.MaxInt64, Room: math.MaxInt64, Reclaim: d.HasArg("reclaim")}
	limits.Short = limits.Reclaim || d.HasArg("short")
	if d.MaybeScanArgs(t, "cut", &limits.FileBytes) {
		limits.FileBytes *= megabyte
	}
	if d.MaybeScanArgs(t, "room", &limits.Room) {
		limits.Room *= megabyte
	}
	if d.MaybeScanArgs(t, "memory", &limits.Memory) {
		limits.Memory *= megabyte
	}
	d.MaybeScanArgs(t, "now", &limits.Now)
	d.MaybeScanArgs(t, "last-flush", &limits.LastFlush)
	d.MaybeScanArgs(t, "gc-before", &limits.GCBefore)
	if d.MaybeScanArgs(t, "unflushed", &limits.OldestElsewhere) {
		limits.OldestElsewhere *= 1e6
	}
	return o, limits
}

func parseFiles(t *testing.T, input string) []File {
	var files []File
	for line := range strings.Lines(input) {
		fields := strings.Fields("id=" + line)
		f, copies := fileOf(Shard{}, megabyte), 1
		for _, field := range fields {
			name, value, _ := strings.Cut(field, "=")
			var a, b int64
			if n, _ := fmt.Sscanf(value, "%d-%d", &a, &b); n == 0 {
				t.Fatalf("no number in %q", field)
			}
			switch name {
			case "id":
				f.ID = uint64(a)
			case "x":
				copies = int(a)
			case "shard":
				var shard Shard
				for _, digit := range value {
					shard = shard.within(shard.Depth + 1)[digit-'1']
				}
				placed := fileOf(shard, 0)
				f.Depth, f.First, f.Last = shard.Depth, placed.First, placed.Last
			case "mb":
				f.Size, f.Live = a*megabyte, a*megabyte
			case "live":
				f.Live = a * megabyte
			case "row":
				f.Largest = []sstable.Partition{{Size: 2 * a * megabyte, Rows: 2}}
			case "keys":
				f.First, f.Last = keyAt(uint64(a)*(math.MaxUint64/1000)), keyAt(uint64(b)*(math.MaxUint64/1000))
			case "written":
				f.MinTimestamp, f.MaxTimestamp = a*1e6, b*1e6
			case "created":
				f.Created = a
			case "expires":
				f.MaxExpiry = a
			case "dead":
				f.Cells, f.Deletions = 100, sstable.Histogram{{Count: a}}
			default:
				t.Fatalf("unknown field %q", field)
			}
		}
		for range copies {
			files = append(files, f)
			f.ID++
		}
	}
	return files
}

func keyAt(position uint64) row.Key { return binary.BigEndian.AppendUint64(nil, position) }

// fileOf describes a file of live data that is spread over a shard.
func fileOf(s Shard, size int64) File {
	meta := &sstable.Metadata{First: keyAt(s.start), Last: keyAt(s.start + lowBits(s.Depth)), Size: size, MaxExpiry: math.MaxInt64}
	return File{Depth: s.Depth, Live: size, Metadata: meta}
}

// within returns the shards of a depth that lie in s.
func (s Shard) within(depth int) (shards []Shard) {
	for i := range uint64(1) << (childBits * (depth - s.Depth)) {
		shards = append(shards, Shard{Depth: depth, start: s.start + i*(lowBits(depth)+1)})
	}
	return shards
}

func formatJob(job Job) string {
	var b strings.Builder
	b.WriteString(job.Kind.String())
	for _, f := range job.Inputs {
		fmt.Fprint(&b, " ", f.ID)
	}
	if job.Depth > 0 {
		fmt.Fprint(&b, " at depth ", job.Depth)
	}
	return b.String()
}

func TestShardsDivideTheRing(t *testing.T) {
	for depth := range 4 {
		var end row.Key
		for _, shard := range Shards(depth) {
			keys := shard.Keys()
			last := append(keyAt(shard.start+lowBits(depth)), "any key"...)
			if !bytes.Equal(keys.Start, end) || !keys.Contains(last) || Enclosing(keyAt(shard.start), last) != shard {
				t.Fatalf("shard %+v has the keys %x, after %x", shard, keys, end)
			}
			end = keys.End
		}
		if end != nil {
			t.Errorf("the shards of depth %d end at %x", depth, end)
		}
	}
}
