package partiql

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

func TestNestedAppendsStopAtTheSizeOfAnItem(t *testing.T) {
	const nests = 500
	s, err := Parse("UPDATE t SET l = "+strings.Repeat("list_append(l,", nests)+"l"+strings.Repeat(")", nests), nil)
	if err != nil {
		t.Fatal(err)
	}
	long := item.Value{Type: item.List, List: slices.Repeat([]item.Value{{Type: item.String}}, item.MaxSize/2)}
	lists := testing.AllocsPerRun(1, func() { _, err = s.Update.Apply(item.Item{}.With("l", long)) })
	if !errors.Is(err, expr.ErrUpdateTooLarge) || lists > nests/10 {
		t.Errorf("error %v after %v allocations", err, lists)
	}
}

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
