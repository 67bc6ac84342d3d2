package expr

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

func fixtures(t *testing.T) (it item.Item, p *Placeholders) {
	p = &Placeholders{ExpressionAttributeNames: map[string]string{"#n": "n"}}
	const values = `{":two":{"N":"2"},":ten":{"N":"10"},":a":{"S":"a"},":N":{"S":"N"},":set":{"SS":["a"]}}`
	const attributes = `{"n":{"N":"2"},"s":{"S":"ab"},"ss":{"SS":["a","b"]},"m":{"M":{"l":{"L":[{"S":"a"},{"N":"10"}]}}}}`
	if json.Unmarshal([]byte(values), &p.ExpressionAttributeValues) != nil || json.Unmarshal([]byte(attributes), &it) != nil {
		t.Fatal("bad fixture")
	}
	return it, p
}

func TestConditions(t *testing.T) {
	it, p := fixtures(t)
	for text, want := range map[string]bool{
		"#n < :ten": true, "n < :a": false, "x <> :a": true, "x = y": false, "m.l[1] BETWEEN n AND :ten": true,
		"size(s) = n and size(ss) in (:ten, :two)": true, "contains(ss, :a) AND contains(m.l, :ten) AND contains(s, :a)": true,
		"begins_with(s, m.l[0])": true, "attribute_type(n, :N)": true, "attribute_exists(m.l[2])": false,
		"n = :two OR n = :ten AND s = :a": true, "(n = :two OR n = :ten) AND s = :a": false, "NOT n = :ten AND n = :ten": false,
	} {
		if c, err := p.ParseCondition("Condition", &text); err != nil || c.Holds(it) != want {
			t.Errorf("%s: want %v, error %v", text, want, err)
		}
	}
}

func TestALegacyInIsSearchedWithoutACopyOfItsList(t *testing.T) {
	var in Comparison
	if err := json.Unmarshal([]byte(`{"ComparisonOperator":"IN","AttributeValueList":[{"N":"10"},{"N":"-3"},{"N":"2.0"},{"N":"10"},{"N":"9"}]}`), &in); err != nil {
		t.Fatal(err)
	}
	c, err := Translate(map[string]Comparison{"n": in}, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, tested := range []struct {
		value item.Value
		want  bool
	}{
		{item.Int(-3), true}, {item.Int(2), true}, {item.Int(10), true}, {item.Int(3), false},
		{item.Value{Type: item.String, Text: "2"}, false}, {item.Value{}, false},
	} {
		it := item.Item{}.With("n", tested.value)
		var got bool
		if allocations := testing.AllocsPerRun(10, func() { got = c.Holds(it) }); got != tested.want || allocations > 0 {
			t.Errorf("%v: got %v after %v allocations", tested.value, got, allocations)
		}
	}
}

func TestAnUpdateIsMeasuredOnlyUntilItIsTooLarge(t *testing.T) {
	half := Literal{Type: item.List, List: []item.Value{{Type: item.String, Text: strings.Repeat("x", item.MaxSize/2)}}}
	twice := Call{Function: ListAppend, Left: half, Right: half}
	u, err := NewUpdate([]Action{{Attribute("a"), Call{Function: ListAppend, Left: twice, Right: twice}}, {Attribute("b"), half}})
	if size := u.Size(); err != nil || size <= item.MaxSize || size >= item.MaxSize*3/2 {
		t.Errorf("size %d, error %v", size, err)
	}
}

func TestRefusedConditions(t *testing.T) {
	_, p := fixtures(t)
	for text, want := range map[string]string{
		"n = = :a": `Syntax error; token: "=", near: "= = :a"`, "n = :absent": "not defined", "((n = :a))": "redundant parentheses",
		"n BETWEEN :ten AND :two": "upper bound", "n < :set": "operand type: SS", "size(n)": "not allowed to be used this way",
		strings.Repeat("(", maxExpressionSize): "Syntax error", strings.Repeat("NOT ", 301) + "n = :a": "too many operators",
		strings.Repeat("n", maxExpressionSize+1): "maximum allowed size",
	} {
		if _, err := p.ParseCondition("Condition", &text); !fault.Is(err, fault.Validation) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: error %.200v, want %q", text, err, want)
		}
	}
}

// Whatever parses can be evaluated, and leaves its item as it was.
func FuzzExpressions(f *testing.F) {
	f.Add("NOT (size(m.l) BETWEEN :two AND #n OR begins_with(s, :a))")
	f.Add("SET m.l[5] = list_append(m.l, if_not_exists(x, m.l)), n = n + :two REMOVE m.l[0] ADD y :two DELETE ss :set")
	f.Add("m.l[1], s")
	f.Fuzz(func(t *testing.T, text string) {
		it, p := fixtures(t)
		before := string(it.AppendJSON(nil))
		if c, err := p.ParseCondition("Condition", &text); err == nil && c.Holds(it) == Join(Not, c).Holds(it) {
			t.Fatal("a condition and its negation agree")
		}
		if u, err := p.ParseUpdate(&text); err == nil {
			if _, err := u.Apply(it); err != nil && !fault.Is(err, fault.Validation) {
				t.Fatal(err)
			}
		}
		if projection, err := p.ParseProjection(&text); err == nil && projection.Apply(it).Size() > it.Size() {
			t.Fatal("a projection outgrew its item")
		}
		if after := string(it.AppendJSON(nil)); after != before {
			t.Fatalf("the item became %s", after)
		}
	})
}
