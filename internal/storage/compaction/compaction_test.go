package compaction

import (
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
//	ID [x=COPIES] [level=N] [mb=N] [keys=A-B] [written=A-B] [created=T] [expires=T] [dead=PERCENT]
//
// Times are seconds. A file with dead= has that share of tombstones from time 0.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			o, limits := parseOptions(t, d)
			files := parseFiles(t, d.Input)
			switch d.Cmd {
			case "pick":
				if job, ok := Pick(o, files, limits); ok {
					return formatJobs(job)
				}
				return "nothing"
			case "major":
				return formatJobs(Major(o, files)...)
			case "backlog":
				return fmt.Sprintf("%.2f", Backlog(o, files))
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
	limits := Limits{OldestUnflushed: math.MaxInt64}
	d.MaybeScanArgs(t, "now", &limits.Now)
	d.MaybeScanArgs(t, "gc-before", &limits.GCBefore)
	if d.MaybeScanArgs(t, "unflushed", &limits.OldestUnflushed) {
		limits.OldestUnflushed *= 1e6
	}
	return o, limits
}

func parseFiles(t *testing.T, input string) []File {
	var files []File
	for line := range strings.Lines(input) {
		fields := strings.Fields("id=" + line)
		f, copies := File{Metadata: span(0, 999, megabyte)}, 1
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
			case "level":
				f.Level = int(a)
			case "mb":
				f.Size = a * megabyte
			case "keys":
				f.First, f.Last = row.TokenKey(a), row.TokenKey(b)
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

// span describes a file of live data between two tokens.
func span(first, last, size int64) *sstable.Metadata {
	return &sstable.Metadata{First: row.TokenKey(first), Last: row.TokenKey(last), Size: size, MaxExpiry: math.MaxInt64}
}

func formatJobs(jobs ...Job) string {
	var b strings.Builder
	for _, job := range jobs {
		b.WriteString(job.Kind.String())
		for _, f := range job.Inputs {
			fmt.Fprint(&b, " ", f.ID)
		}
		if job.Level > 0 {
			fmt.Fprint(&b, " to level ", job.Level)
		}
		if job.MaxFileSize > 0 {
			fmt.Fprintf(&b, " in files of %d MB", job.MaxFileSize/megabyte)
		}
		b.WriteByte('\n')
	}
	return b.String()
}
