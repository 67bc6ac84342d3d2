package partiql

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// Any text parses to something that can be evaluated, or is a ValidationException.
func FuzzParse(f *testing.F) {
	f.Add(`SELECT a.b[0], "c" FROM "t"."i" WHERE NOT (a IN [1, ?] OR size(b) >= -2e1) ORDER BY a DESC -- end`)
	f.Add(`INSERT INTO t VALUE {'a': [<<1, 2>>, {'b': ?}], 'c': null}`)
	f.Add(`UPDATE t SET a = list_append(a, [?]) REMOVE b WHERE k = 'x' RETURNING ALL NEW *`)
	f.Add(`INSERT INTO t VALUE ` + strings.Repeat("[", MaxLength-20))
	f.Add(`DELETE FROM t WHERE ` + strings.Repeat("(", MaxLength-20))
	f.Fuzz(func(t *testing.T, text string) {
		it := item.New(item.Attribute{Name: "a", Value: item.Int(1)})
		s, err := Parse(text, []item.Value{item.Int(1)})
		if err == nil {
			s.Where.Holds(it)
			_, err = s.Update.Apply(it)
		}
		if err != nil && !fault.Is(err, fault.Validation) {
			t.Fatal(err)
		}
	})
}
