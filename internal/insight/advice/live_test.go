package advice

import (
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func TestRulesOnStoredData(t *testing.T) {
	column := func(name string, typ *schema.Type, kind schema.ColumnKind) schema.Column {
		return schema.Column{Name: name, Type: typ, Kind: kind}
	}
	k := column("k", schema.Text, schema.PartitionKeyColumn)
	at := column("at", schema.TimeUUID, schema.ClusteringColumn)
	series := schema.NewTable(row.TableID{1}, "ks", "t", k, at)
	daily := schema.NewTable(row.TableID{2}, "ks", "t", k, column("day", schema.Date, schema.PartitionKeyColumn), at)
	plain := schema.NewTable(row.TableID{3}, "ks", "t", k, column("c", schema.Int, schema.ClusteringColumn))
	counters := schema.NewTable(row.TableID{4}, "ks", "t", k, at, column("n", schema.Counter, schema.RegularColumn))
	leveled := plain.Clone()
	leveled.Options.Compaction.Strategy = schema.Leveled
	largest := func(bytes int64, growth float64) Stored {
		return Stored{Partitions: []Partition{{"k = 'small'", 1, 0}, {"k = 'a'", bytes, growth}}}
	}
	reading, writing := insight.TableUsage{Reads: insight.Levels{9000}}, insight.TableUsage{Writes: insight.Levels{9000}}

	snapshot, err := new(schema.Snapshot).Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: "ks"}}})
	if err != nil {
		t.Fatal(err)
	}
	in := &Input{Live: true, State: &metadata.State{Schema: snapshot}}

	for name, c := range map[string]struct {
		rule   func(*table) []Finding
		table  *schema.Table
		usage  insight.TableUsage
		stored Stored
		want   string // "" for no finding
	}{
		"growing":         {rule: largePartition, table: series, stored: largest(13.6e6, 100), want: "100 MB in 10 days. The partition where k = 'a' has 13.6 MB"},
		"its bucket":      {rule: largePartition, table: series, stored: largest(1e6, 50), want: "one week would hold 30.2 MB"},
		"slowly":          {rule: largePartition, table: series, stored: largest(1e6, 3)},
		"bucket too long": {rule: largePartition, table: daily, stored: largest(1e6, 2000), want: "PRIMARY KEY ((k, day, hour), at)"},
		"bucket holds":    {rule: largePartition, table: daily, stored: largest(1e6, 1000)},
		"too large":       {rule: largePartition, table: plain, stored: largest(160e6, 0), want: "modulo 4"},
		"kept whole":      {largePartition, series, insight.TableUsage{GuardsPartition: 1}, largest(160e6, 50), "Keep the key"},
		"counters":        {rule: largePartition, table: counters, stored: largest(1e3, 5000)},
		"overwritten":     {rule: largePartition, table: plain, stored: largest(99e6, 5000)},

		"scattered":   {compaction, plain, reading, Stored{Reads: 9000, FilesRead: 40_000}, "LeveledCompactionStrategy"},
		"gathered":    {compaction, plain, reading, Stored{Reads: 9000, FilesRead: 27_000}, ""},
		"rewritten":   {compaction, leveled, writing, Stored{FlushedBytes: 1e9, CompactedBytes: 12e9}, "SizeTieredCompactionStrategy"},
		"worth it":    {compaction, leveled, reading, Stored{FlushedBytes: 1e9, CompactedBytes: 12e9}, ""},
		"many nulls":  {nullWrites, plain, insight.TableUsage{Writes: writing.Writes, Nulls: 900}, Stored{}, "900 of 9000"},
		"a few nulls": {nullWrites, plain, insight.TableUsage{Writes: writing.Writes, Nulls: 899}, Stored{}, ""},
		"queue":       {queue, plain, insight.TableUsage{Reads: reading.Reads, Writes: writing.Writes, RowDeletes: 4500, FromStart: 9000}, Stored{}, "c > ?"},
		"cursor":      {queue, plain, insight.TableUsage{Reads: reading.Reads, Writes: writing.Writes, RowDeletes: 4500, FromStart: 200}, Stored{}, ""},
	} {
		found := c.rule(&table{Table: c.table, in: in, usage: c.usage, stored: c.stored})
		says := func(f Finding) bool { return strings.Contains(f.Problem+" "+f.Evidence+" "+f.Fix, c.want) }
		if slices.ContainsFunc(found, says) != (c.want != "") {
			t.Errorf("%s: want %q, got %+v", name, c.want, found)
		}
	}
}

func TestOnlyASteadyStreamOfNewRowsIsProjected(t *testing.T) {
	busyFor := func(slots int) *insight.KeyLoad {
		k := &insight.KeyLoad{Writes: 6000}
		for i := range slots {
			k.WriteUnits[i] = 100
		}
		return k
	}
	news := insight.TableUsage{Writes: insight.Levels{6000}, Current: 6000}
	history := insight.TableUsage{Writes: insight.Levels{6000}, Current: 10}
	if !streamsInto(busyFor(11), news) {
		t.Error("a stream is not projected")
	}
	if streamsInto(busyFor(3), news) {
		t.Error("a burst is projected")
	}
	if streamsInto(busyFor(12), history) {
		t.Error("a load of old rows is projected")
	}
}
