package property_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// The wording of errors and warnings is tested by the statement tests in ../testdata/schema.
// These check the settings that storage and placement are handed.

func properties(t *testing.T, with string) []syntax.Property {
	t.Helper()
	stmt, err := syntax.Parse("CREATE TABLE t (k int PRIMARY KEY) WITH " + with)
	if err != nil {
		t.Fatal(err)
	}
	return stmt.(*syntax.CreateTable).Properties
}

func options(t *testing.T, with string) schema.Options {
	t.Helper()
	o, err := property.NewTable(properties(t, with), new(property.Notes))
	if err != nil {
		t.Fatalf("%s: %v", with, err)
	}
	return o
}

func TestCompaction(t *testing.T) {
	for written, change := range map[string]func(*schema.Compaction){
		`'class': 'SizeTieredCompactionStrategy', 'min_threshold': 2, 'bucket_high': 3, 'enabled': 'FALSE'`: func(c *schema.Compaction) {
			c.MinThreshold, c.BucketHigh, c.Disabled = 2, 3, true
		},
		`'class': 'LeveledCompactionStrategy', 'sstable_size_in_mb': 10, 'tombstone_compaction_interval': 60`: func(c *schema.Compaction) {
			c.Strategy, c.SSTableBytes, c.TombstoneInterval = schema.Leveled, 10<<20, time.Minute
		},
		`'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'HOURS', 'compaction_window_size': 6,
		 'timestamp_resolution': 'MILLISECONDS'`: func(c *schema.Compaction) {
			c.Strategy, c.Window, c.TimestampUnit = schema.TimeWindow, 6*time.Hour, time.Millisecond
		},
		`'class': 'UnifiedCompactionStrategy'`:                                 func(*schema.Compaction) {},
		`'class': 'UnifiedCompactionStrategy', 'scaling_parameters': 'T8, L4'`: func(c *schema.Compaction) { c.MinThreshold = 8 },
		`'class': 'UnifiedCompactionStrategy', 'scaling_parameters': '-6'`: func(c *schema.Compaction) {
			c.Strategy, c.Fanout = schema.Leveled, 8
		},
	} {
		got, want := options(t, "compaction = {"+written+"}").Compaction, schema.DefaultOptions().Compaction
		got.Written = nil
		if change(&want); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", written, got, want)
		}
	}
}

func TestCompression(t *testing.T) {
	for written, want := range map[string]schema.Compression{
		``:                             {Codec: schema.Uncompressed},
		`'enabled': false`:             {Codec: schema.Uncompressed},
		`'class': 'SnappyCompressor'`:  {Codec: schema.Snappy},
		`'class': 'DeflateCompressor'`: {Codec: schema.Zstd},
		`'class': 'ZstdCompressor', 'chunk_length_in_kb': 64`:   {Codec: schema.Zstd, BlockBytes: 64 << 10},
		`'class': 'LZ4Compressor', 'chunk_length_in_kb': 65536`: {Codec: schema.LZ4, BlockBytes: 1 << 20},
	} {
		if got := options(t, "compression = {"+written+"}").Compression; got.Codec != want.Codec || got.BlockBytes != want.BlockBytes {
			t.Errorf("%s: got %+v, want %+v", written, got, want)
		}
	}
}

func TestShownOptionsReadBack(t *testing.T) {
	show := func(o schema.Options) string {
		var shown []string
		for _, option := range property.ShowTable(&o) {
			shown = append(shown, option.String())
		}
		return strings.Join(shown, " AND ")
	}
	first := show(options(t, `comment = 'it''s' AND caching = {'rows_per_partition': 5} AND bloom_filter_fp_chance = 0.0001
		AND speculative_retry = 'max(20ms, 99.5PERCENTILE)' AND compaction = {'class': 'LeveledCompactionStrategy'} AND cdc = true`))
	if second := show(options(t, first)); second != first || !strings.Contains(first, "'MAX(99.5p,20ms)'") {
		t.Errorf("shown as\n%s\nthen as\n%s", first, second)
	}
}

func TestReplicationAcrossDatacenters(t *testing.T) {
	cluster := property.Datacenters{"east": 3, "west": 3}
	k := &schema.Keyspace{Name: "shop"}
	for _, step := range []struct{ written, want string }{
		{`, 'east': 3`, "map[east:3]"},
		{`, 'replication_factor': 2`, "map[east:3 west:2]"}, // It adds datacenters, and lowers none.
		{`, 'replication_factor': 2, 'east': 0`, "map[west:2]"},
		{`, 'east': 1`, "map[east:1]"},
	} {
		var err error
		k, err = property.AlterKeyspace(*k, properties(t, "replication = {'class': 'NetworkTopologyStrategy'"+step.written+"}"), cluster, new(property.Notes))
		if err != nil || fmt.Sprint(k.Replication.Datacenters) != step.want {
			t.Fatalf("%s: got %v, %v; want %s", step.written, k, err, step.want)
		}
	}
}
