package node_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestOneCopyRestoresAsAllWould")
	seeds     = flag.Uint64("seeds", 2, "how many seeds it tries")
)

// divergence makes replicas differ in every way that it can.
type divergence struct {
	*cluster
	rng            *rand.Rand
	rows, counters *schema.Table
	// A write is no older than the last repair, since its tombstone might be purged.
	repaired int64
	stopped  string
}

func TestOneCopyRestoresAsAllWould(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed, diverge) })
	}
}

func diverge(c *cluster) {
	const rounds = 25
	c.Grow("east", "a", "b", "c", "d")
	c.Must(c.Replicate(schema.Replication{Factor: 3}))
	d := &divergence{cluster: c, rng: c.NewRand(), rows: c.CreateTable("rows", time.Second), repaired: time.Now().UnixMicro()}
	d.counters = createCounters(c)
	var b *repo.Backup
	for range rounds {
		for range d.rng.IntN(4) {
			d.write()
			d.disturb()
		}
		kind := repo.Incremental
		if d.rng.IntN(8) == 0 {
			kind = repo.Differential
		}
		b = c.take(backup.Options{Kind: kind, AllReplicas: d.rng.IntN(20) == 0})
		c.Note("took %s backup %s", b.Kind, b.ID)
		c.expectAllCopies(b, d.rows)
		c.expectAllCopies(b, d.counters)
	}
	c.drill(b)
}

func createCounters(c *cluster) *schema.Table {
	table := schema.NewTable(schema.FixedID(simulation.Keyspace, "counters"), simulation.Keyspace, "counters",
		schema.Column{Name: "value", Type: schema.Counter, Kind: schema.RegularColumn},
		schema.Column{Name: "key", Type: schema.Blob, Kind: schema.PartitionKeyColumn})
	c.Must(c.Alter(schema.Change{Tables: []*schema.Table{table}}))
	return table
}

// count returns the write of one shard of a counter.
func count(shard byte, clock int64) *row.Builder {
	b := new(row.Builder)
	b.Row([]byte{row.At})
	b.Cell(row.NewCounter(1, row.AppendShard(nil, row.Shard{ID: [16]byte{shard}, Clock: clock, Total: clock})))
	return b
}

func (d *divergence) write() {
	const keys = 40
	late := d.rng.IntN(5) == 0
	for range d.rng.IntN(12) {
		time.Sleep(time.Millisecond)
		timestamp := time.Now().UnixMicro()
		if late {
			timestamp -= d.rng.Int64N(timestamp - d.repaired)
		}
		takes := everyNode
		if d.rng.IntN(2) == 0 {
			takes = func(*simulation.Node) bool { return d.rng.IntN(2) == 0 }
		}
		key := fmt.Sprint(d.rng.IntN(keys))
		d.apply(d.rows, key, d.change(timestamp), takes)
		d.apply(d.counters, key, count(byte(d.rng.IntN(3)), timestamp), takes)
	}
}

func (d *divergence) change(timestamp int64) *row.Builder {
	b, now := new(row.Builder), time.Now().Unix()
	deletion := row.Deletion{Timestamp: timestamp, DeletedAt: now}
	position := func(side byte) []byte { return []byte{row.At + 1, byte(d.rng.IntN(4)), side} }
	text := []byte{byte(d.rng.Int())}
	switch d.rng.IntN(12) {
	case 0:
		b.DeletePartition(deletion)
	case 1, 2:
		b.DeleteRange(row.Slice{Start: position(row.Before), End: position(row.After)}, deletion)
		b.Row(row.Static)
		b.Cell(row.NewCell(4, text, timestamp, 0, now))
	case 3:
		b.Row(position(row.At))
		b.DeleteRow(deletion)
	case 4:
		b.Row(position(row.At))
		b.Cell(row.NewTombstone(row.ColumnID(1+d.rng.IntN(3)), deletion))
	case 5, 6:
		b.Row(position(row.At))
		b.Element([]byte{byte(d.rng.IntN(3))}, row.NewCell(3, text, timestamp, 0, now))
	default:
		b.Row(position(row.At))
		b.Cell(row.NewCell(row.ColumnID(1+d.rng.IntN(2)), text, timestamp, d.rng.Int64N(3)*10, now))
	}
	return b
}

func (d *divergence) disturb() {
	running := d.Nodes()
	n := running[d.rng.IntN(len(running))]
	switch choice := d.rng.IntN(14); {
	case choice < 3:
		d.Note("%s compacts", n.Name)
		d.Must(n.Compact())
	case choice < 5:
		d.Must(n.Replica.Store().Flush(d.T.Context()))
	case d.stopped != "":
		d.Must(d.Start(d.stopped))
		d.stopped = ""
		d.Settle()
	case choice < 8:
		d.Note("%s repairs", n.Name)
		time.Sleep(15 * time.Second) // for the repair to cover the last tombstones
		d.repaired = time.Now().UnixMicro()
		for _, table := range []*schema.Table{d.rows, d.counters} {
			_, err := n.Repair(table)
			d.Must(err)
			d.Must(d.Divergence(table))
		}
	case choice == 8:
		d.stopped = n.Name
		d.Stop(n.Name)
		d.Settle()
	}
}

func threeReplicas(c *cluster) *schema.Table {
	c.Grow("east", "a", "b", "c")
	c.Must(c.Replicate(schema.Replication{Factor: 3}))
	return c.CreateTable("t", time.Second)
}

var incremental = backup.Options{Kind: repo.Incremental}

func TestAnIncrementalBackupReadsWhatIsNew(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		const rows, rowBytes = 5000, 500
		unbounded := math.Inf(1)
		c.Memory = 64 << 20
		table := threeReplicas(c).Clone()
		table.Options.Compaction.Disabled = true
		c.Must(c.Alter(schema.Change{Tables: []*schema.Table{table}}))
		random := rand.NewChaCha8([32]byte{})
		write := func(step int, takes func(*simulation.Node) bool) {
			time.Sleep(time.Second)
			for key := 0; key < rows; key += step {
				text := make([]byte, rowBytes)
				_, _ = random.Read(text)
				c.apply(table, fmt.Sprint(key), value(text, time.Now().UnixMicro()), takes)
			}
		}
		expect := func(what string, options backup.Options, read, stored float64) {
			b := c.take(options)
			for node, bytes := range b.ReadByNode {
				if float64(bytes) > read*rows*rowBytes {
					c.T.Errorf("%s: node %d read %d bytes", what, node, bytes)
				}
			}
			if len(b.ReadByNode) != len(c.Nodes()) || float64(b.Changed) > stored*rows*rowBytes {
				c.T.Errorf("%s: %+v", what, b)
			}
			c.expectAllCopies(b, table)
		}
		write(1, everyNode)
		expect("a full backup", incremental, unbounded, 1.1)
		expect("nothing new", incremental, 0, 0)
		write(100, everyNode)
		// With 16 cores or more, the memtable has more shards, and this flush is 64 files that are mostly overhead.
		expect("1% new", incremental, 0.1, 0.02)
		c.Stop("a")
		c.Must(c.Start("a"))
		c.Settle()
		expect("a restart", incremental, 0, 0)
		c.Must(c.Node("b").Compact())
		expect("another replica's compaction", incremental, 0, 0)
		write(rows/2, only("c"))
		expect("writes that one replica has", incremental, 0.01, 0.002)
		expect("the same again", incremental, 0.01, 0.002)

		c.Stop("a")
		c.Settle()
		expect("the base is down", incremental, unbounded, 1.5)
		c.Must(c.Start("a"))
		c.Settle()
		expect("the former base is back", incremental, unbounded, 0.002)
		expect("every replica", backup.Options{Kind: repo.Incremental, AllReplicas: true}, unbounded, 2.2)
		expect("every replica again", backup.Options{Kind: repo.Incremental, AllReplicas: true}, 0, 0)
	})
}

func TestCountersAreComparedFromTheOldestNewShard(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		threeReplicas(c)
		table := createCounters(c)
		for key := range 1000 {
			c.apply(table, fmt.Sprint(key), count(1, 1), everyNode)
		}
		c.take(incremental)
		c.Must(c.Node("b").Compact())
		if b := c.take(incremental); *b.Read != 0 {
			c.T.Errorf("after another replica's compaction the nodes read %v bytes", b.ReadByNode)
		}
		c.apply(table, "0", count(2, 10), only("b"))
		c.apply(table, "0", count(3, 20), everyNode)
		c.expectAllCopies(c.take(incremental), table)
	})
}

// The base purges a tombstone, while another replica rewrites the deleted row into a new file and keeps the tombstone in an old one.
func TestARowThatTheBaseHasPurgedDoesNotReturn(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		table := threeReplicas(c)
		written := time.Now().UnixMicro()
		var deletion row.Builder
		deletion.DeletePartition(row.Deletion{Timestamp: written + 1, DeletedAt: time.Now().Unix()})
		c.apply(table, "k", &deletion, everyNode)
		c.take(incremental)
		time.Sleep(time.Minute)
		_, err := c.Node("a").Repair(table)
		c.Must(err)
		c.Must(c.Node("a").Compact())
		c.apply(table, "k", value([]byte("deleted"), written), only("b"))
		if rows := c.restored(c.take(incremental), table); len(rows) > 0 {
			c.T.Errorf("restored %q", rows)
		}
	})
}

func TestWhatTheBaseLosesToDamageComesFromTheOthers(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		table := threeReplicas(c)
		c.apply(table, "k", value([]byte("kept"), 1), everyNode)
		c.take(incremental)
		base := c.Node("a").Replica
		stats, err := base.Store().Stats(table.Storage)
		c.Must(err)
		const headerBytes = 12
		c.Must(c.Disk("a").Files().Damage(stats.Files[0].Path, func(data []byte) []byte {
			data[headerBytes] ^= 1
			return data
		}))
		_, err = base.Scrub(c.T.Context(), table.Storage)
		c.Must(err)
		if rows := c.restored(c.take(incremental), table); len(rows) != 1 {
			c.T.Errorf("restored %q", rows)
		}
	})
}

func TestAFolderThatIsPutBackVouchesForNoFile(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.Grow("east", "a")
		c.Must(c.Replicate(schema.Replication{Factor: 1}))
		table := c.CreateTable("t", time.Hour)
		c.Stop("a")
		old := c.Disk("a").Copy()
		// Both lives make a file of the same name, size, time and timestamps.
		var versions []string
		began := time.Now()
		for _, text := range []string{"first", "again"} {
			c.Disk("a").PutBack(old, simulation.WholeDisk)
			c.Must(c.Start("a"))
			c.Node("a").Skew(-time.Since(began).Truncate(time.Second))
			c.apply(table, "k", value([]byte(text), 1), everyNode)
			c.flush()
			stats, err := c.Node("a").Replica.Store().Stats(table.Storage)
			c.Must(err)
			versions = append(versions, fmt.Sprint(stats.Files[0].Path, stats.Files[0].Size, stats.Files[0].Created))
			c.expectAllCopies(c.take(incremental), table)
			c.Stop("a")
		}
		if versions[0] != versions[1] {
			c.T.Errorf("the files do not look alike: %q", versions)
		}
	})
}
