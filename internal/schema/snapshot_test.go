package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func apply(t testing.TB, s *schema.Snapshot, c schema.Change) *schema.Snapshot {
	t.Helper()
	next, err := s.Apply(&c)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func shopTable(name string) *schema.Table {
	return schema.NewTable(schema.FixedID("shop", name), "shop", name,
		schema.Column{Name: "total", Type: schema.Int, Kind: schema.RegularColumn},
		schema.Column{Name: "user", Type: schema.Text, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "items", Type: schema.ListOf(schema.Text), Kind: schema.RegularColumn},
		schema.Column{Name: "placed", Type: schema.Timestamp, Kind: schema.ClusteringColumn, Descending: true},
		schema.Column{Name: "id", Type: schema.UUID, Kind: schema.ClusteringColumn},
		schema.Column{Name: "vip", Type: schema.Boolean, Kind: schema.StaticColumn},
	)
}

func shop(t testing.TB) *schema.Snapshot {
	orders := shopTable("orders")
	orders.Indexes = []*schema.Index{{Name: "by_total", Storage: row.TableID{1}, Column: orders.Column("total").ID}}
	return apply(t, new(schema.Snapshot), schema.Change{
		Keyspaces: []*schema.Keyspace{{Name: "shop", Replication: schema.Replication{Factor: 3}}},
		Types:     []*schema.Type{schema.UserType("shop", "address", []string{"street"}, []*schema.Type{schema.Text})},
		Tables:    []*schema.Table{orders, shopTable("carts")},
	})
}

func outline(t *schema.Table) string {
	var parts []string
	for _, c := range t.Columns {
		parts = append(parts, fmt.Sprintf("%s=%d/%s/%d", c.Name, c.ID, c.Kind, c.Position))
	}
	return strings.Join(parts, " ")
}

func TestColumnsAreInSelectOrder(t *testing.T) {
	const want = "user=2/partition_key/0 placed=4/clustering/0 id=5/clustering/1 vip=6/static/0 items=3/regular/0 total=1/regular/1"
	if got := outline(shopTable("orders")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestColumnIDsAreNeverReused(t *testing.T) {
	before := shopTable("orders")
	vip := before.Column("vip")
	without := before.WithoutColumn(vip, 7)
	again := without.WithColumns(append(without.CopyColumns(), schema.Column{Name: "vip", Type: vip.Type, Kind: vip.Kind}))
	if got := again.Column("vip").ID; got != 7 || again.ColumnByID(vip.ID) != nil {
		t.Errorf("the new column has id %d, and the old id finds %v", got, again.ColumnByID(vip.ID))
	}
	twice := again.WithoutColumn(again.Column("vip"), 8)
	for id := range twice.LastColumn + 2 {
		if want := id == vip.ID || id == 7; twice.WasDropped(id) != want {
			t.Errorf("WasDropped(%d) is not %t", id, want)
		}
	}
	if before.ColumnByID(vip.ID) != vip || len(before.Dropped) != 0 {
		t.Error("altering a copy changed the original")
	}
}

func TestTruncateReplacesEveryStorageID(t *testing.T) {
	before := shop(t)
	old, next := before.Table("shop", "orders"), byte(100)
	truncated := old.Truncated(func() row.TableID { next++; return row.TableID{next} })
	after := apply(t, before, schema.Change{Tables: []*schema.Table{truncated}})

	if after.Stored(old.Storage) != nil || after.Stored(old.Indexes[0].Storage) != nil {
		t.Error("the old data is still addressed")
	}
	if entries := after.Stored(truncated.Indexes[0].Storage); entries == nil || !entries.Local || entries.Name != "orders.by_total" {
		t.Errorf("the index's entries are in %+v", entries)
	}
	if truncated.ID != old.ID || after.Stored(truncated.Storage) != truncated || before.Stored(old.Storage) != old {
		t.Error("the table's identity, or the earlier snapshot, changed")
	}
	if after.Table("shop", "carts") != before.Table("shop", "carts") {
		t.Error("a table that the change did not name was copied")
	}
}

func TestKeyspaceChanges(t *testing.T) {
	altered := apply(t, shop(t), schema.Change{Keyspaces: []*schema.Keyspace{{Name: "shop", Replication: schema.Replication{Factor: 5}}}})
	if k := altered.Keyspace("shop"); k.Replication.Factor != 5 || k.Tables.Len() != 2 || k.Types.Len() != 1 {
		t.Errorf("after ALTER: %+v", k)
	}
	dropped := apply(t, altered, schema.Change{DropKeyspaces: []string{"shop"}})
	if dropped.Version != 3 || len(dropped.Keyspaces()) != 0 || len(dropped.StoredTables()) != 0 {
		t.Errorf("after DROP: version %d with %v", dropped.Version, dropped.StoredTables())
	}
}

func TestBadChangesAreRefused(t *testing.T) {
	twin := shopTable("twin")
	twin.Storage = schema.FixedID("shop", "carts")
	for want, change := range map[string]schema.Change{
		"same storage id": {Tables: []*schema.Table{twin}},
		"does not exist":  {DropKeyspaces: []string{"shop"}, Tables: []*schema.Table{shopTable("orphan")}},
	} {
		if _, err := shop(t).Apply(&change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSnapshotSurvivesJSON(t *testing.T) {
	original := shop(t)
	orders := original.Table("shop", "orders")
	original = apply(t, original, schema.Change{Tables: []*schema.Table{orders.WithoutColumn(orders.Column("vip"), 9)}})
	saved, err := json.Marshal(original)
	if err != nil {
		t.Fatal(err)
	}
	loaded := new(schema.Snapshot)
	if err := json.Unmarshal(saved, loaded); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(loaded); !bytes.Equal(again, saved) {
		t.Errorf("saved\n%s\nthen\n%s", saved, again)
	}
	same := func(a, b *schema.Table) bool { return outline(a) == outline(b) && len(a.Regular) == len(b.Regular) }
	if !slices.EqualFunc(loaded.Tables(), original.Tables(), same) || len(loaded.StoredTables()) != 3 {
		t.Errorf("loaded %v", loaded.StoredTables())
	}
}

func BenchmarkCreateAmongThousands(b *testing.B) {
	var many schema.Change
	for i := range 5000 {
		many.Tables = append(many.Tables, shopTable(fmt.Sprint("t", i)))
	}
	s := apply(b, shop(b), many)
	for b.Loop() {
		apply(b, s, schema.Change{Tables: []*schema.Table{shopTable("another")}})
	}
}
