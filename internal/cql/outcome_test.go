package cql_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func promisesNoEffect(err error) bool {
	return cqlerr.Is(err, cqlerr.CodeOverloaded) || cqlerr.Is(err, cqlerr.CodeUnavailable)
}

// stallFlushes lets a node's memtables fill up, until the returned function is called.
func (d *doors) stallFlushes(name string) (resume func()) {
	resumed := make(chan struct{})
	d.Disk(name).Intercept(func(ctx context.Context, op vfs.Op, name string) error {
		if op == vfs.OpCreate && strings.HasSuffix(name, ".sst") {
			select {
			case <-resumed:
			case <-ctx.Done():
			}
		}
		return nil
	})
	return func() { close(resumed) }
}

func TestFullMemtablesNeverHideAWrite(t *testing.T) {
	const maxWrites = 200
	value := schema.ListOf(schema.Blob).AppendValue(nil, make([]byte, 256<<10))
	for _, nodes := range []int{1, 2} {
		simulate(t, nodes, func(d *doors) {
			d.define("CREATE TABLE t (k int PRIMARY KEY, l list<blob>)")
			resume := d.stallFlushes("a")
			var k int
			var err error
			for ; err == nil && k < maxWrites; k++ {
				_, err = d.try("a", fmt.Sprintf("UPDATE t SET l = l + ? WHERE k = %d", k), value)
			}
			resume()
			if err == nil {
				t.Fatalf("%d writes did not fill the memtables", k)
			}
			got, readErr := d.try("a", fmt.Sprint("SELECT count(*) FROM t WHERE k = ", k-1))
			d.Must(readErr)
			if applied := got == "1"; applied != (nodes == 2) || applied == promisesNoEffect(err) {
				t.Errorf("with %d nodes, a write that ended with %#v left %s rows", nodes, err, got)
			}
		})
	}
}

func TestARefusalNeverHidesEarlierPartitions(t *testing.T) {
	simulate(t, 2, func(d *doors) {
		d.Must(d.Replicate(schema.Replication{Factor: 1}))
		d.define("CREATE TABLE counts (k int PRIMARY KEY, n counter)")
		d.define("CREATE TABLE t (k int PRIMARY KEY, n int)")
		d.Stop("b")
		d.Settle()
		var partial int
		for k := 0; k < 40; k += 2 {
			for table, set := range map[string]string{"counts": "n = n + 1", "t": "n = 1"} {
				_, err := d.try("a", fmt.Sprintf("UPDATE %s SET %s WHERE k IN (%d, %d)", table, set, k, k+1))
				first, _ := d.try("a", fmt.Sprintf("SELECT n FROM %s WHERE k = %d", table, k))
				second, _ := d.try("a", fmt.Sprintf("SELECT n FROM %s WHERE k = %d", table, k+1))
				if err == nil || first+second == "" {
					continue
				}
				partial++
				if promisesNoEffect(err) {
					t.Errorf("%s was written, but the error is %#v", table, err)
				}
			}
		}
		if partial == 0 {
			t.Error("no request was applied in part")
		}
	})
}
