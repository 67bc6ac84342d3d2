package term

import (
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// ColumnValue returns the value of a static or regular column in r, which may
// be nil. The value is part of r, or is assembled in the request's arena.
func ColumnValue(req *statement.Request, column *schema.Column, r *row.Row) []byte {
	if r == nil {
		return nil
	}
	if t := column.Type; t.MultiCell() {
		switch elements := r.ElementsOf(column.ID); {
		case len(elements) == 0:
			return nil
		case t.Kind == schema.KindUser:
			return req.Keep(appendFields(req.Scratch, t, elements))
		default:
			return req.Keep(appendElements(req.Scratch, t, elements))
		}
	}
	switch cell := r.Cell(column.ID); {
	case cell == nil:
		return nil
	case cell.Kind == row.Counter:
		return req.Keep(binary.BigEndian.AppendUint64(req.Scratch, uint64(row.CounterTotal(cell.Value))))
	default:
		return cell.Value
	}
}

func appendFields(dst []byte, t *schema.Type, fields []row.Cell) []byte {
	for i := range t.Elems {
		var v []byte
		if len(fields) > 0 && schema.FieldOfPath(fields[0].Key) == i {
			v, fields = fields[0].Value, fields[1:]
		}
		dst = t.AppendPart(dst, v)
	}
	return dst
}

func appendElements(dst []byte, t *schema.Type, elements []row.Cell) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(elements)))
	for i := range elements {
		v := elements[i].Value
		if t.Kind != schema.KindList {
			// The key is decoded just where it belongs, after room for its length.
			var key, grown []byte
			key, v, grown = t.Element(append(dst, 0, 0, 0, 0), elements[i].Key, v)
			dst = t.AppendPart(grown[:len(dst)], key)
		}
		if t.Kind != schema.KindSet {
			dst = t.AppendPart(dst, v)
		}
	}
	return dst
}

// Matches reports whether `have op want` holds for a value of type t. For In,
// want is a list of such values. Null equals only null, and has no order.
func Matches(op syntax.Operator, t *schema.Type, have, want []byte) bool {
	switch op {
	case syntax.Equal:
		return schema.Compare(t, have, want) == 0
	case syntax.NotEqual:
		return schema.Compare(t, have, want) != 0
	case syntax.In:
		return contains(&schema.Type{Kind: schema.KindList, Elems: []*schema.Type{t}}, want, 0, have)
	case syntax.Contains:
		return contains(t, have, len(t.Elems)-1, want)
	case syntax.ContainsKey:
		return contains(t, have, 0, want)
	case syntax.Less, syntax.LessOrEqual, syntax.Greater, syntax.GreaterOrEqual:
		return have != nil && want != nil && inOrder(op, schema.Compare(t, have, want))
	default:
		return false
	}
}

func inOrder(op syntax.Operator, order int) bool {
	switch {
	case order < 0:
		return op == syntax.Less || op == syntax.LessOrEqual
	case order > 0:
		return op == syntax.Greater || op == syntax.GreaterOrEqual
	default:
		return op == syntax.LessOrEqual || op == syntax.GreaterOrEqual
	}
}

// contains looks among a collection's keys (side 0) or its values.
func contains(t *schema.Type, collection []byte, side int, want []byte) bool {
	for p := t.Parts(collection); p.Next(); {
		if p.Index%len(t.Elems) == side && schema.Compare(p.Type, p.Value, want) == 0 {
			return true
		}
	}
	return false
}
