package function

import (
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

var (
	anyCollection = typeClass{"a collection argument", (*schema.Type).IsCollection}
	anyMap        = typeClass{"a map argument", func(t *schema.Type) bool { return t.Kind == schema.KindMap }}
	anySequence   = typeClass{"a set or list argument", func(t *schema.Type) bool {
		return t.Kind == schema.KindSet || t.Kind == schema.KindList
	}}
	numericSequence = typeClass{"a numeric set/list argument", func(t *schema.Type) bool {
		return anySequence.has(t) && isNumber(t.Elems[0])
	}}
)

func (l *library) addCollectionFunctions() {
	add := func(name string, class typeClass, instantiate func(t *schema.Type) *Function) {
		l.templates[name] = func(c *Call) (*Function, error) {
			t, err := c.firstType(1, 1, class, nil)
			if err != nil {
				return nil, err
			}
			return instantiate(t), nil
		}
	}
	add("map_keys", anyMap, func(t *schema.Type) *Function { return mapSide(t, 0, schema.SetOf(t.Elems[0])) })
	add("map_values", anyMap, func(t *schema.Type) *Function { return mapSide(t, 1, schema.ListOf(t.Elems[1])) })
	add("collection_count", anyCollection, func(t *schema.Type) *Function {
		return unary(t, schema.Int, func(v []byte) []byte { return value.Int(int32(value.Len(v))) })
	})
	add("collection_min", anySequence, func(t *schema.Type) *Function { return extreme(t, -1) })
	add("collection_max", anySequence, func(t *schema.Type) *Function { return extreme(t, +1) })
	add("collection_sum", numericSequence, func(t *schema.Type) *Function { return fold(t, Sum) })
	add("collection_avg", numericSequence, func(t *schema.Type) *Function { return fold(t, Avg) })
}

// mapSide returns the function that takes a map's keys (side 0) or values.
func mapSide(t *schema.Type, side int, result *schema.Type) *Function {
	return unary(t, result.Freeze(), func(v []byte) []byte {
		var parts [][]byte
		for p := t.Parts(v); p.Next(); {
			if p.Index%2 == side {
				parts = append(parts, p.Value)
			}
		}
		return result.AppendValue(nil, parts...)
	})
}

func extreme(t *schema.Type, direction int) *Function {
	return unary(t, t.Elems[0], func(v []byte) (best []byte) {
		for p := t.Parts(v); p.Next(); {
			if best == nil || schema.Compare(p.Type, p.Value, best)*direction > 0 {
				best = p.Value
			}
		}
		return best
	})
}

func fold(t *schema.Type, start func(*schema.Type) Accumulator) *Function {
	return strict(t.Elems[0], func(args [][]byte) ([]byte, error) {
		accumulator := start(t.Elems[0])
		for p := t.Parts(args[0]); p.Next(); {
			accumulator.Add(p.Value)
		}
		return accumulator.Result()
	}, t)
}
