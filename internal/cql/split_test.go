package cql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// Node b has missed the indexed element, and a has missed most elements, so only a names the rows.
func TestALookupReadsWholeRowsThatSpanPages(t *testing.T) {
	numbers := make([]string, 20)
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
	}
	set := "{" + strings.Join(numbers, ", ") + "}"
	simulate(t, 3, func(d *doors) {
		d.Await("feature level 2", func() bool { return d.State().Speaks(metadata.Level2) })
		d.define("CREATE TABLE t (k int, c int, a set<int>, m set<int>, s set<int> static, PRIMARY KEY (k, c))")
		d.define("CREATE INDEX ON t (a)")
		without := func(absent, via, text string) {
			d.Stop(absent)
			delete(d.conns, absent)
			d.Settle()
			d.expect(via, text, "")
			d.Must(d.Start(absent))
			d.Settle()
		}
		without("a", "c", "UPDATE t SET m = m + "+set+", s = s + "+set+" WHERE k IN (0, 1) AND c IN (0, 1)")
		without("b", "c", "UPDATE t SET a = a + {1} WHERE k IN (0, 1) AND c IN (0, 1)")
		d.Stop("c")
		d.Settle()
		for range 2 { // the replicas differ, and then agree
			d.expect("a", "SELECT m, s FROM t WHERE a CONTAINS 1", strings.TrimSpace(strings.Repeat(set+" ", 8)))
		}
	})
}
