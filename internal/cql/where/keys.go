package where

import (
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// fewValues is how many key values fit on the stack: all, unless IN multiplies them.
const fewValues = 8

// Keys appends the partitions that the clause names, each once, in the order of
// their values, which is the order that a SELECT returns them in.
func (c *Clause) Keys(req *statement.Request, dst []row.Key) ([]row.Key, error) {
	var few [fewValues][]byte
	values, count, err := c.partition.combinations(req, few[:0])
	if err != nil {
		return nil, err
	}
	tokens, err := c.KeyRange(req)
	if err != nil {
		return nil, err
	}
	width := len(c.table.PartitionKey)
	for i := range count {
		parts := values[i*width : (i+1)*width]
		if err := value.CheckPartitionKey(parts); err != nil {
			return nil, err
		}
		if key := row.Key(req.Keep(c.table.AppendPartitionKey(req.Scratch, parts))); tokens.Contains(key) {
			dst = append(dst, key)
		}
	}
	return dst, nil
}

// KeyRange returns the partitions that the restrictions on token() allow.
func (c *Clause) KeyRange(req *statement.Request) (keys row.KeyRange, err error) {
	for _, r := range c.token {
		v, err := r.operands[0].terms[0].Eval(req)
		switch {
		case err != nil:
			return keys, err
		case value.IsUnset(v):
			return keys, cqlerr.Invalid("Invalid unset value for the partition key token")
		case len(v) == 0:
			return keys, cqlerr.Invalid("Invalid null token value")
		}
		keys = keys.Intersect(tokenRange(r.op, schema.Int64(v)))
	}
	return keys, nil
}

func tokenRange(op syntax.Operator, token int64) row.KeyRange {
	before, after := row.TokenKey(token), row.TokenKey(token+1)
	if token == math.MaxInt64 {
		after = nil
	}
	// No key has the least token. As an upper bound it is where the ring closes,
	// and tools that scan a table range by range end their last range with it.
	switch {
	case op == syntax.Greater && after == nil:
		return row.KeyRange{Start: before, End: before}
	case op == syntax.Greater:
		return row.KeyRange{Start: after}
	case op == syntax.GreaterOrEqual:
		return row.KeyRange{Start: before}
	case token == math.MinInt64:
		return row.KeyRange{}
	case op == syntax.Less:
		return row.KeyRange{End: before}
	case op == syntax.LessOrEqual:
		return row.KeyRange{End: after}
	}
	return row.KeyRange{Start: before, End: after}
}

// combinations evaluates restrictions by = and IN on consecutive columns. It
// returns count combinations of their values, one after another in ascending
// order, using the room in buf, which is empty.
func (rs restrictions) combinations(req *statement.Request, buf [][]byte) (values [][]byte, count int, err error) {
	values, count = buf, 1
	for _, r := range rs {
		if !r.isIn() && count == 1 {
			if values, err = r.appendValues(req, values); err != nil {
				return nil, 0, err
			}
			continue
		}
		choices, err := r.choices(req)
		if err != nil {
			return nil, 0, err
		}
		if count*len(choices) > maxCombinations {
			return nil, 0, cqlerr.Invalid("The IN restrictions multiply to more than %d combinations; split the statement", maxCombinations)
		}
		if err := req.Memory.Take(combinedBytes(values, count, choices)); err != nil {
			return nil, 0, err
		}
		values, count = extend(values, count, choices), count*len(choices)
	}
	return values, count, nil
}

// choices returns the distinct operands of the restriction in ascending order.
func (r *restriction) choices(req *statement.Request) ([][][]byte, error) {
	values, err := r.appendValues(req, nil)
	if err != nil {
		return nil, err
	}
	compare := func(a, b [][]byte) int {
		for i, column := range r.columns {
			if order := schema.Compare(column.Type, a[i], b[i]); order != 0 {
				return order
			}
		}
		return 0
	}
	choices := slices.SortedStableFunc(slices.Chunk(values, len(r.columns)), compare)
	return slices.CompactFunc(choices, func(a, b [][]byte) bool { return compare(a, b) == 0 }), nil
}

// combinedBytes estimates what the keys, rows or slices that come of extend will hold, with its own result.
func combinedBytes(values [][]byte, count int, choices [][][]byte) int {
	const (
		valueBytes = 32 // a value's place in a combination
		itemBytes  = 64 // a key's or a row's place in its list
		copies     = 3  // a slice has a prefix and two bounds
	)
	var earlier, added int
	for _, v := range values {
		earlier += valueBytes + copies*len(v)
	}
	for _, choice := range choices {
		added += itemBytes
		for _, v := range choice {
			added += valueBytes + copies*len(v)
		}
	}
	return earlier*len(choices) + added*count
}

// extend follows each of count combinations with each of the choices.
func extend(values [][]byte, count int, choices [][][]byte) (extended [][]byte) {
	for i := range count {
		width := len(values) / count
		for _, choice := range choices {
			extended = append(append(extended, values[i*width:(i+1)*width]...), choice...)
		}
	}
	return extended
}
