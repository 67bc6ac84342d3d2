package modify

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// putListElement writes, or with a null value deletes, the element at a position.
// The statement's later operations see the change.
func (e *editor) putListElement(op *operation, position, v []byte) {
	cell := e.cell(op, v)
	e.Element(position, cell)
	if e.lists == nil {
		return
	}
	cell.Key = bytes.Clone(position)
	elements := e.lists.Elements
	i, found := slices.BinarySearchFunc(elements, cell, func(a, b row.Cell) int {
		return cmp.Or(cmp.Compare(a.Column, b.Column), bytes.Compare(a.Key, b.Key))
	})
	switch {
	case v == nil:
		e.lists.Elements = slices.Delete(elements, i, i+1)
	case found:
		elements[i] = cell
	default:
		e.lists.Elements = slices.Insert(elements, i, cell)
	}
}

func (e *editor) extendList(op *operation, element []byte, front bool) {
	e.path = e.positions.appendNext(e.path[:0], front)
	e.putListElement(op, e.path, element)
}

func prependToList(e *editor, op *operation, _, v []byte) error {
	for _, element := range slices.Backward(value.Split(op.column.Type, v)) {
		e.extendList(op, element, true)
	}
	return nil
}

func setListElement(e *editor, op *operation, index, v []byte) error {
	if value.IsUnset(index) {
		return cqlerr.Invalid("Invalid unset value for list index")
	}
	return e.putAtIndex(op, index, v, "set an element on")
}

func deleteListElement(e *editor, op *operation, index, _ []byte) error {
	if value.IsUnset(index) {
		return nil
	}
	return e.putAtIndex(op, index, nil, "delete an element from")
}

func (e *editor) putAtIndex(op *operation, index, v []byte, attempt string) error {
	elements := e.lists.ElementsOf(op.column.ID)
	switch i := int(schema.Int64(index)); {
	case len(index) == 0:
		return cqlerr.Invalid("Invalid null value for list index")
	case len(elements) == 0:
		return cqlerr.Invalid("Attempted to %s a list which is null", attempt)
	case i < 0 || i >= len(elements):
		return cqlerr.Invalid("List index %d out of bound, list has size %d", i, len(elements))
	default:
		e.putListElement(op, elements[i].Key, v)
		return nil
	}
}

func removeFromList(e *editor, op *operation, _, v []byte) error {
	unwanted := map[string]bool{}
	for p := op.column.Type.Parts(v); p.Next(); {
		unwanted[string(p.Value)] = true
	}
	e.lists.Elements = slices.DeleteFunc(e.lists.Elements, func(element row.Cell) bool {
		remove := element.Column == op.column.ID && unwanted[string(element.Value)]
		if remove {
			e.Element(element.Key, e.cell(op, nil))
		}
		return remove
	})
	return nil
}

// listPositions makes the keys of one request's new list elements. Later ones
// lie further from the middle of the list, on whichever side they are added.
type listPositions struct {
	env   *statement.Env
	tick  int64 // the request's time in units of 100 ns; zero until needed
	count uint32
	salt  uint32 // keeps apart the requests of different nodes at one tick
}

func (p *listPositions) appendNext(dst []byte, front bool) []byte {
	if p.tick == 0 {
		p.tick = p.env.Tick()
	}
	if p.count == 0 {
		p.salt = rand.Uint32()
	}
	p.count++
	tick, count := uint64(p.tick)|1<<63, p.count
	if front {
		tick, count = ^tick, ^count
	}
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, tick), p.salt)
	return binary.BigEndian.AppendUint32(dst, count)
}
