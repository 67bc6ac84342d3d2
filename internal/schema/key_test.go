package schema_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/schema/schematest"
)

func unhex(text string) []byte {
	b, err := hex.AppendDecode([]byte{}, []byte(strings.ReplaceAll(text, " ", "")))
	if err != nil {
		panic(err)
	}
	return b
}

func clusteredBy(columns ...schema.Column) *schema.Table {
	for i := range columns {
		columns[i].Kind = schema.ClusteringColumn
	}
	return schema.NewTable(row.TableID{}, "ks", "t", columns...)
}

func drawTable(t *rapid.T) *schema.Table {
	columns := make([]schema.Column, rapid.IntRange(1, 3).Draw(t, "columns"))
	for i := range columns {
		columns[i] = schema.Column{Type: schematest.Type(t), Descending: rapid.Bool().Draw(t, "descending")}
	}
	return clusteredBy(columns...)
}

// drawRow often repeats the values of another row, so that later columns decide.
func drawRow(t *rapid.T, table *schema.Table, other [][]byte) (values [][]byte) {
	for i, column := range table.Clustering {
		switch choice := rapid.IntRange(0, 9).Draw(t, "choice"); {
		case choice == 9 && column.Type.IsNative():
			values = append(values, []byte{})
		case choice > 5 && other != nil:
			values = append(values, other[i])
		default:
			values = append(values, schematest.Value(t, column.Type))
		}
	}
	return values
}

// compareRows is the plain comparator that the encoding must agree with.
func compareRows(table *schema.Table, a, b [][]byte) int {
	for i, column := range table.Clustering {
		if order := schema.Compare(column.Type, a[i], b[i]); order != 0 && column.Descending {
			return -order
		} else if order != 0 {
			return order
		}
	}
	return 0
}

func clusteringProperties(t *rapid.T) {
	table := drawTable(t)
	a := drawRow(t, table, nil)
	b := drawRow(t, table, a)
	encode := func(values [][]byte, terminator byte) []byte {
		return append(table.AppendClustering(nil, values), terminator)
	}
	x, y := encode(a, row.At), encode(b, row.At)
	if got, want := bytes.Compare(x, y), compareRows(table, a, b); got != want {
		t.Fatalf("%x and %x compare as %d, but their encodings %x and %x as %d", a, b, want, x, y, got)
	}
	for n := range len(a) + 1 {
		if bytes.Compare(encode(a[:n], row.Before), x) >= 0 || bytes.Compare(encode(a[:n], row.After), x) <= 0 {
			t.Fatalf("the bounds of the first %d values do not enclose %x", n, a)
		}
	}
	if got, _ := table.ClusteringValues(nil, nil, x, table.Spelling(a)); !reflect.DeepEqual(got, a) {
		t.Fatalf("%x reads back as %x", a, got)
	}
	if got, _ := table.ClusteringValues(nil, nil, x, nil); compareRows(table, got, a) != 0 {
		t.Fatalf("without its spelling, %x reads back as %x", a, got)
	}
}

func TestClusteringSortsAndReadsBack(t *testing.T) {
	for range 20 {
		rapid.Check(t, clusteringProperties)
	}
}

func FuzzClustering(f *testing.F) { f.Fuzz(rapid.MakeFuzz(clusteringProperties)) }

func TestDecodingGarbageStaysInBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := drawTable(t)
		encoded := table.AppendClustering(nil, drawRow(t, table, nil))
		for i := range encoded {
			damaged := bytes.Clone(encoded)
			damaged[i] = rapid.Byte().Draw(t, "byte")
			table.ClusteringValues(nil, nil, damaged, nil)
			table.ClusteringValues(nil, nil, encoded[:i], nil)
		}
	})
}

func TestElementsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := schema.MapOf(schematest.Type(t), schema.Blob)
		key, value := schematest.Value(t, typ.Elems[0]), schematest.Value(t, schema.Blob)
		gotKey, gotValue, _ := typ.Element(nil, typ.AppendElementPath(nil, key), typ.ElementCell(key, value))
		if gotKey == nil || !bytes.Equal(gotKey, key) || !bytes.Equal(gotValue, value) {
			t.Fatalf("%x: %x reads back as %x: %x", key, value, gotKey, gotValue)
		}
	})
}

// These bytes are on users' disks. They are the examples of docs/formats/keys.md.
func TestOrderedEncodingIsFrozen(t *testing.T) {
	for _, c := range []struct {
		t           *schema.Type
		value, want string
	}{
		{schema.Int, "", "3f"},
		{schema.Int, "fffffffe", "40 7ffffffe"},
		{schema.Date, "80000001", "40 80000001"},
		{schema.Boolean, "02", "40 01"},
		{schema.Float, "3f800000", "40 bf800000"},
		{schema.Float, "bf800000", "40 407fffff"},
		{schema.Float, "ffc00001", "40 ffc00000"},
		{schema.Text, "610062", "40 6100ff62 0000"},
		{schema.Varint, "000100", "40 82 0100"},
		{schema.Varint, "ff", "40 7e ff"},
		{schema.Decimal, "00000002 0096", "40 02 8000000000000001 3135 00"},
		{schema.Decimal, "00000007 00", "40 01"},
		{schema.UUID, "00112233 4455 4677 8899aabbccddeeff", "40 4001122334455677 8899aabbccddeeff"},
		{schema.UUID, "00112233 4455 1677 8899aabbccddeeff", "40 1677445500112233 8899aabbccddeeff"},
		{schema.TimeUUID, "00112233 4455 1677 8899aabbccddeeff", "40 0677445500112233 08192a3b4c5d6e7f"},
		{schema.ListOf(schema.Tinyint), "00000002 00000001 01 00000001 02", "40 4081 4082 38"},
		{schema.TupleOf(schema.Tinyint, schema.Tinyint, schema.Tinyint), "ffffffff 00000001 01 ffffffff", "40 3e 4081 38"},
	} {
		if got := schema.AppendOrdered(nil, c.t, unhex(c.value)); !bytes.Equal(got, unhex(c.want)) {
			t.Errorf("%s %s encodes as %x, want %s", c.t, c.value, got, c.want)
		}
	}
}

func TestCompareFollowsCassandra(t *testing.T) {
	for _, c := range []struct {
		t         *schema.Type
		ascending []string
	}{
		{schema.Int, []string{"", "80000000", "ffffffff", "00000000", "7fffffff"}},
		{schema.Float, []string{"ff800000", "bf800000", "80000000", "00000000", "7f800000", "ffc00000"}},
		{schema.Varint, []string{"ff00", "80", "00", "7f", "0080"}},
		{schema.Decimal, []string{"80000000 ff", "00000000 ff", "00000005 00", "7fffffff 01", "00000001 09", "00000000 01", "80000000 01"}},
		{schema.TimeUUID, []string{
			"ffffffff 0000 1000 7f00000000000000", "00000000 0001 1000 8000000000000000", "00000000 0001 1000 7f00000000000000",
		}},
		{schema.UUID, []string{
			"ffffffff 0000 1000 ff00000000000000", "00000000 0001 1000 7f00000000000000",
			"00000000 0001 1000 8000000000000000", "00000000 0000 4000 0000000000000000",
		}},
		{schema.TupleOf(schema.Tinyint, schema.Tinyint), []string{"ffffffff 00000001 09", "00000001 01", "00000001 01 00000001 80"}},
	} {
		for i, a := range c.ascending {
			for j, b := range c.ascending {
				if got := schema.Compare(c.t, unhex(a), unhex(b)); got != cmp.Compare(i, j) {
					t.Errorf("%s: %s and %s compare as %d", c.t, a, b, got)
				}
			}
		}
	}
}

func TestKeyOfUserTypeSurvivesNewField(t *testing.T) {
	before := schema.UserType("ks", "u", []string{"a"}, []*schema.Type{schema.Tinyint})
	after := schema.UserType("ks", "u", []string{"a", "b"}, []*schema.Type{schema.Tinyint, schema.Text})
	old, padded := schema.AppendOrdered(nil, before, unhex("00000001 07")), schema.AppendOrdered(nil, after, unhex("00000001 07 ffffffff"))
	if !bytes.Equal(old, padded) {
		t.Errorf("the key changed from %x to %x", old, padded)
	}
}

func TestCompositePartitionKey(t *testing.T) {
	table := schema.NewTable(row.TableID{}, "ks", "t",
		schema.Column{Name: "a", Type: schema.Text, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "b", Type: schema.Text, Kind: schema.PartitionKeyColumn})
	values := [][]byte{[]byte("ab"), {}}
	grown := table.AppendPartitionKey([]byte("kept"), values)
	if want := row.AppendKey([]byte("kept"), unhex("0002 6162 00 0000 00")); !bytes.Equal(grown, want) {
		t.Fatalf("got %x, want %x", grown, want)
	}
	if got := table.PartitionValues(nil, grown[len("kept"):]); !reflect.DeepEqual(got, values) {
		t.Errorf("%q reads back as %q", values, got)
	}
}

func BenchmarkClustering(b *testing.B) {
	table := clusteredBy(schema.Column{Type: schema.Timestamp, Descending: true}, schema.Column{Type: schema.Text})
	values := [][]byte{unhex("0000019000000000"), []byte("an event's name")}
	var encoded, buf []byte
	var decoded [][]byte
	b.ReportAllocs()
	for b.Loop() {
		encoded = append(table.AppendClustering(encoded[:0], values), row.At)
		decoded, buf = table.ClusteringValues(decoded[:0], buf[:0], encoded, nil)
	}
}
