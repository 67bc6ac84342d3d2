package schema_test

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/schema/schematest"
)

func TestTypeNames(t *testing.T) {
	address := schema.UserType("ks", "Address", []string{"zip"}, []*schema.Type{schema.Int})
	for want, typ := range map[string]*schema.Type{
		"text":                             schema.Native("varchar"),
		"bigint":                           schema.NativeOfClass("org.apache.cassandra.db.marshal.LongType"),
		"map<int, frozen<list<text>>>":     schema.MapOf(schema.Int, schema.ListOf(schema.Text)),
		"frozen<set<date>>":                schema.SetOf(schema.Date).Freeze(),
		`frozen<tuple<frozen<"Address">>>`: schema.TupleOf(address),
		`"Address"`:                        address,
		"vector<float, 3>":                 schema.VectorOf(schema.Float, 3),
	} {
		if got := typ.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	const class = "org.apache.cassandra.db.marshal.VectorType(org.apache.cassandra.db.marshal.FloatType , 3)"
	if got := schema.VectorOf(schema.Float, 3).Class(); got != class {
		t.Errorf("got %s, want %s", got, class)
	}
}

func TestTypeSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := schematest.Type(t)
		text, err := json.Marshal(typ)
		var got schema.Type
		if err != nil || json.Unmarshal(text, &got) != nil || !got.Equal(typ) || got.String() != typ.String() {
			t.Fatalf("%s does not survive as %s: %v", typ, text, err)
		}
	})
}

func TestVintReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u := rapid.Uint64().Draw(t, "u")
		encoded := schema.AppendVint(nil, u)
		if got, size := schema.Vint(encoded); got != u || size != len(encoded) {
			t.Fatalf("%d reads back from %x as %d, of size %d", u, encoded, got, size)
		}
		if _, size := schema.Vint(encoded[:len(encoded)-1]); size != 0 {
			t.Fatalf("%x reads without its last byte", encoded)
		}
	})
}
