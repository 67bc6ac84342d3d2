package partiql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

var visits = &catalog.Table{Keys: catalog.KeySchema{{Name: "site", Type: item.String}, {Name: "day", Type: item.Number}}}

// TestScripts takes a statement from each line, in which every parameter is the number 7. The commands are:
//
//	parse    print the error, or ok
//	plan     print the reads of a SELECT from visits, given from its WHERE on
//	key      print the key that a statement names in visits
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			for text := range strings.SplitSeq(d.Input, "\n") {
				result, err := run(d.Cmd, strings.ReplaceAll(text, `\n`, "\n"))
				if err != nil {
					result = strings.TrimSpace(err.Error())
				}
				fmt.Fprintln(&out, result)
			}
			return out.String()
		})
	})
}

func run(command, text string) (string, error) {
	if command == "plan" {
		text = "SELECT * FROM visits " + text
	}
	s, err := Parse(text, slices.Repeat([]item.Value{item.Int(7)}, strings.Count(text, "?")))
	if err != nil {
		return "", err
	}
	if _, err := s.Source(visits); err != nil || command == "parse" {
		return "ok", err
	}
	if command == "key" {
		key, err := s.Key(visits.Keys)
		return string(key.AppendJSON(nil)), err
	}
	p, err := s.Plan(visits, nil)
	if err != nil {
		return "", err
	}
	var reads []string
	for _, r := range p.Reads {
		switch {
		case !r.Partition.Exists():
			reads = append(reads, "scan")
		case r.Sort.Operator == "":
			reads = append(reads, r.Partition.Text)
		default:
			reads = append(reads, fmt.Sprint(r.Partition.Text, " ", r.Sort.Operator, " ", r.Sort.Values))
		}
	}
	if p.Reverse {
		reads = append(reads, "each in reverse")
	}
	return strings.Join(reads, ", "), nil
}

func series(format, separator string, n int) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(members, separator)
}

func TestLimits(t *testing.T) {
	const tooManyReads = "Too many decomposed read operations"
	nested := func(levels int) string { return strings.Repeat("[", levels) + "1" + strings.Repeat("]", levels) }
	for _, c := range []struct{ where, refusal string }{
		{"site IN [" + series("'s%d'", ",", maxReads) + "]", ""},
		{"site IN [" + series("'s%d'", ",", maxReads+1) + "]", tooManyReads},
		{"site IN ['a', 'b'] AND day IN [" + series("%d", ",", maxReads/2+1) + "]", tooManyReads},
		{"site IN [" + series("'s%d'", ",", 100) + "] AND day IN [" + series("%d", ",", 100) + "]", tooManyReads},
		{"site IN [" + series("'s%d'", ",", maxReads+1) + "] OR hits = 1", ""},
		{"hits IN [" + series("%d", ",", expr.MaxInOperands) + "]", ""},
		{"hits IN [" + series("%d", ",", expr.MaxInOperands+1) + "]", "too many operands; number of operands: 101"},
		{"NOT " + series("hits = %d", " OR ", expr.MaxOperators/2), ""},
		{series("hits = %d", " OR ", expr.MaxOperators), "too many operators; operator count: 301"},
		{"site = 'a' AND " + series("(day = 1 OR hits = %d)", " AND ", 70), "Overlapping conditions"}, // of 2^70 branches
		{"hits = " + nested(item.MaxDepth-1), ""},
		{"hits = " + nested(item.MaxDepth), "Nesting Levels"},
		{"site = '" + strings.Repeat("x", 2049) + "'", "Size of hashkey"},
	} {
		_, err := run("plan", "WHERE "+c.where)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%.60s: got %v, want %q", c.where, err, c.refusal)
		}
	}
}

func TestNestedAppendsStopAtTheSizeOfAnItem(t *testing.T) {
	const nests = expr.MaxOperators
	s, err := Parse("UPDATE tab SET l = "+strings.Repeat("list_append(l,", nests)+"l"+strings.Repeat(")", nests), nil)
	if err != nil {
		t.Fatal(err)
	}
	long := item.Value{Type: item.List, List: slices.Repeat([]item.Value{{Type: item.String}}, item.MaxSize/2)}
	lists := testing.AllocsPerRun(1, func() { _, err = s.Update.Apply(item.Item{}.With("l", long)) })
	if !errors.Is(err, expr.ErrUpdateTooLarge) || lists > nests/10 {
		t.Errorf("error %v after %v allocations", err, lists)
	}
}

// Any text parses to something that can be planned and evaluated, or is a ValidationException.
func FuzzParse(f *testing.F) {
	f.Add(`SELECT a.b[0], "c" FROM "tab" WHERE NOT (a IN [1, ?] OR size(b) >= -2e1) ORDER BY a DESC -- end`)
	f.Add(`SELECT * FROM tab WHERE site IN ('a', 'b') AND (day < ? OR day BETWEEN 2 AND .3e1) AND a IS NOT STRING = true ORDER BY site`)
	f.Add(`INSERT INTO tab VALUE {'a': [<<1, 2>>, {'b': 'x'}], 'c': null, 'site': ?}`)
	f.Add(`UPDATE tab SET a = list_append(if_not_exists(a, []), ?), s = set_add(s, <<1>>) REMOVE b WHERE k = 'x' RETURNING ALL NEW *`)
	f.Add(`EXISTS(SELECT * FROM tab WHERE site = 'a' AND day = ? AND begins_with(a, 'x'))`)
	f.Add(`INSERT INTO tab VALUE ` + strings.Repeat("[", MaxLength-22))
	f.Add(`DELETE FROM tab WHERE ` + strings.Repeat("(", MaxLength-22))
	f.Add(`SELECT * FROM tab WHERE a IN [1, ?] AND site = 'a' AND day = 1 AND b > 'a' AND begins_with(b, 'ab') ORDER BY day, b DESC`)
	index := &catalog.Index{Projection: catalog.ProjectAll, Keys: catalog.KeySchema{
		{Name: "a", Type: item.Number}, {Name: "site", Type: item.String, InPartition: true}, {Name: "day", Type: item.Number}, {Name: "b", Type: item.String},
	}}
	f.Fuzz(func(t *testing.T, text string) {
		it := item.New(item.Attribute{Name: "a", Value: item.Int(1)})
		s, err := Parse(text, []item.Value{item.Int(1)})
		errs := []error{err}
		if err == nil {
			s.Where.Holds(it)
			_, applyErr := s.Update.Apply(it)
			_, keyErr := s.Key(visits.Keys)
			_, planErr := s.Plan(visits, nil)
			_, indexErr := s.Plan(visits, index)
			errs = []error{applyErr, keyErr, planErr, indexErr}
		}
		for _, err := range errs {
			if err != nil && !fault.Is(err, fault.Validation) {
				t.Fatal(err)
			}
		}
	})
}
