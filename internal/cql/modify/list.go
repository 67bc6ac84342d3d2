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

// extendList adds the elements of the list v at one end. The statement's later
// operations see them.
func (e *editor) extendList(op *operation, v []byte, front bool) {
	elements := value.Split(op.column.Type, v)
	if front {
		slices.Reverse(elements) // each goes before the last
	}
	var added []row.Cell
	for _, element := range elements {
		cell := e.cell(op, element)
		e.path = e.positions.appendNext(e.path[:0], front)
		if e.Element(e.path, cell); e.lists != nil {
			cell.Key = bytes.Clone(e.path)
			added = append(added, cell)
		}
	}
	if len(added) == 0 {
		return
	}
	// The new positions are adjacent, so one insertion places them all.
	slices.SortFunc(added, compareElements)
	i, _ := slices.BinarySearchFunc(e.lists.Elements, added[0], compareElements)
	e.lists.Elements = slices.Insert(e.lists.Elements, i, added...)
}

func compareElements(a, b row.Cell) int {
	return cmp.Or(cmp.Compare(a.Column, b.Column), bytes.Compare(a.Key, b.Key))
}

func prependToList(e *editor, op *operation, _, v []byte) error {
	e.extendList(op, v, true)
	return nil
}

// putListElement replaces, or with a null value deletes, the element at a position.
// The statement's later operations see the change.
func (e *editor) putListElement(op *operation, position, v []byte) {
	cell := e.cell(op, v)
	e.Element(position, cell)
	cell.Key = position
	if i, _ := slices.BinarySearchFunc(e.lists.Elements, cell, compareElements); v == nil {
		e.lists.Elements = slices.Delete(e.lists.Elements, i, i+1)
	} else {
		e.lists.Elements[i] = cell
	}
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

// nextPartition gives the next partition's elements the same positions, so that its entries may be the same.
func (p *listPositions) nextPartition() { p.count = 0 }

func (p *listPositions) appendNext(dst []byte, front bool) []byte {
	if p.tick == 0 {
		p.tick = p.env.Tick()
	}
	if p.salt == 0 {
		p.salt = rand.Uint32() | 1
	}
	p.count++
	tick, count := uint64(p.tick)|1<<63, p.count
	if front {
		tick, count = ^tick, ^count
	}
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, tick), p.salt)
	return binary.BigEndian.AppendUint32(dst, count)
}

// tickOf returns how far from the middle of its list a position lies.
func tickOf(position []byte) int64 {
	if len(position) < 8 {
		return 0
	}
	tick := binary.BigEndian.Uint64(position)
	if tick>>63 == 0 {
		return int64(^tick &^ (1 << 63))
	}
	return int64(tick &^ (1 << 63))
}
