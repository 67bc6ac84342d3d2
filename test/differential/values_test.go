package differential

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// A statement is CQL with all that is sent along with it.
type statement struct {
	text      string
	values    [][]byte // if there are any, it is prepared
	shown     []string // the values as CQL
	pageSize  int
	timestamp int64
	writes    bool
}

func (s statement) String() string {
	text := s.text
	for _, literal := range s.shown {
		text = strings.Replace(text, "?", "/*bound*/"+literal, 1)
	}
	return fmt.Sprintf("%s; -- timestamp %d, page %d", text, s.timestamp, s.pageSize)
}

// A generator makes the statements of one table. Most are valid, and they draw on few values, so
// that writes overwrite each other and queries find rows.
type generator struct {
	*rand.Rand
	table *table
	count int64     // of statements so far
	s     statement // the one being made: its text must be built from left to right
	binds bool      // whether it may have bind markers
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.table = g.newTable(fmt.Sprint("t", seed))
	return g
}

func (g *generator) next() statement {
	g.count++
	// Writes are stamped from a small counter, so those with a condition, stamped by the server's
	// clock, always come later on both servers.
	g.s, g.binds = statement{timestamp: 1000 + 10*g.count}, g.chance(35)
	var text string
	if g.s.writes = g.count < 30 || g.chance(35); g.s.writes {
		text = g.write()
	} else {
		text = g.query()
		g.s.pageSize = pick(g, 0, 0, 1, 2, 3, 7, 5000)
	}
	g.s.text = text
	return g.s
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// some returns from least to most results of f, between commas.
func (g *generator) some(least, most int, f func() string) string {
	parts := make([]string, least+g.IntN(most-least+1))
	for i := range parts {
		parts[i] = f()
	}
	return strings.Join(parts, ", ")
}

const createUserType = "CREATE TYPE " + keyspace + ".pair (a int, b text)"

var pairType = schema.UserType(keyspace, "pair", []string{"a", "b"}, []*schema.Type{schema.Int, schema.Text})

// samples holds a few values of each type, with the extremes that trip up ordering and arithmetic.
var samples = map[schema.Kind][]string{
	schema.KindASCII:     {"a", "b", "ab", "B", "", "a b"},
	schema.KindText:      {"a", "b", "é", "ab", "", "it's", "😀", "\uffee"},
	schema.KindBlob:      {"0x00", "0x01", "0xff", "0x0000", "0x", "0x00ff"},
	schema.KindBoolean:   {"true", "false"},
	schema.KindTinyint:   {"0", "1", "-1", "2", "127", "-128"},
	schema.KindSmallint:  {"0", "1", "-1", "256", "32767", "-32768"},
	schema.KindInt:       {"0", "1", "2", "-1", "3", "2147483647", "-2147483648"},
	schema.KindBigint:    {"0", "1", "-1", "4294967296", "9223372036854775807", "-9223372036854775808"},
	schema.KindCounter:   {"1", "2", "-5", "0", "1000000000000"},
	schema.KindVarint:    {"0", "1", "-1", "128", "-129", "123456789012345678901234567890"},
	schema.KindDecimal:   {"0", "1.5", "-1.25", "100", "0.001", "12345678901234567890.123"},
	schema.KindFloat:     {"0.0", "1.5", "-2.25", "-0.0", "1.0E10", "0.1"},
	schema.KindDouble:    {"0.0", "1.5", "-2.25", "-0.0", "1.0E100", "0.1"},
	schema.KindDate:      {"1970-01-01", "2026-09-01", "1969-12-31", "2000-02-29"},
	schema.KindTime:      {"00:00:00", "12:30:00.5", "23:59:59.999999999", "00:00:00.000000001"},
	schema.KindTimestamp: {"0", "1788220800000", "-1", "1788220800001", "951782400000"},
	schema.KindInet:      {"127.0.0.1", "10.0.0.2", "::1", "2001:db8::ff", "255.255.255.255"},
	schema.KindDuration:  {"1h", "2d", "1mo3d", "-5m", "1ns"},
	schema.KindTimeUUID: {
		"00000000-0000-1000-8000-000000000000", "ffffffff-0000-1000-8000-000000000000",
		"00000000-0001-1000-8000-000000000000", "00000000-0000-1000-8000-0000000000ff",
	},
	schema.KindUUID: {
		"00000000-0000-4000-8000-000000000000", "ffffffff-0000-4000-8000-000000000000",
		"ffffffff-0000-1000-8000-000000000000", "00000000-0001-1000-8000-000000000000",
	},
}

// value returns one of a type's first few samples, or a composite of such.
func (g *generator) value(t *schema.Type, few int) []byte {
	if t.IsNative() {
		texts := samples[t.Kind]
		v, err := value.Parse(t, texts[g.IntN(min(few, len(texts)))])
		if err != nil {
			panic(err)
		}
		return append([]byte{}, v...)
	}
	repeats := 1
	if t.Kind == schema.KindVector {
		repeats = t.Dimension
	} else if t.IsCollection() {
		repeats = g.IntN(min(few, 4))
	}
	var parts [][]byte
	for range repeats {
		for _, elem := range t.Elems {
			if (t.Kind == schema.KindTuple || t.Kind == schema.KindUser) && g.chance(10) {
				parts = append(parts, nil)
			} else {
				parts = append(parts, g.value(elem, max(2, few/2)))
			}
		}
	}
	return value.Normalize(t, t.AppendValue(nil, parts...))
}

// term returns a literal or a bind marker for a value of type t.
func (g *generator) term(t *schema.Type, few int) string {
	v := g.value(t, few)
	return g.bindOr(v, value.Literal(t, v))
}

func (g *generator) bindOr(v []byte, literal string) string {
	if !g.binds || g.chance(30) {
		return literal
	}
	if value.IsUnset(v) {
		literal = "unset"
	}
	g.s.values, g.s.shown = append(g.s.values, v), append(g.s.shown, literal)
	return "?"
}

// nullable is term, but is sometimes null or unset.
func (g *generator) nullable(t *schema.Type) string {
	if g.chance(12) {
		return g.bindOr(pick(g, nil, value.Unset), "null")
	}
	return g.term(t, 8)
}
