//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/bench/load"
)

// filled returns a node with enough rows for each connection of a scan to need several pages.
func filled(t *testing.T) (*anillo.Node, ledger) {
	db := anillotest.New(t, anillotest.CQL(strings.Join(tiered.schema(), ";\n")+";"))
	rows := make(ledger, 5*scanPage)
	if err := rows.traffic(rows.fill(), load.One).run(t.Context(), db.CQLAddr()); err != nil {
		t.Fatal(err)
	}
	return db, rows
}

func TestRefusedWritesAreCountedAndRepeated(t *testing.T) {
	const refusals, changed = 30, 100
	db, rows := filled(t)
	anillotest.Throttle(t, db, refusals, anillotest.Requests{})
	writes := rows.traffic(rows.change(0, changed), load.One)
	if err := writes.run(t.Context(), db.CQLAddr()); err != nil {
		t.Fatal(err)
	}
	if writes.refused.Load() != refusals || writes.acknowledged.Load() != changed {
		t.Errorf("%d writes were acknowledged, with %s", writes.acknowledged.Load(), writes.refusals())
	}
	if err := rows.checkAll(t.Context(), db.CQLAddr(), load.One); err != nil {
		t.Error(err)
	}
}

func TestChecksFindWhatIsWrong(t *testing.T) {
	db, rows := filled(t)
	conn, err := dial(t.Context(), db.CQLAddr())
	if err != nil {
		t.Fatal(err)
	}
	row := rows.scattered(3)
	rows[row].Store(1)
	insert := func(value []byte) string {
		return fmt.Sprintf("INSERT INTO large.rows (p, v) VALUES (%d, '%s')", row, value)
	}
	for _, c := range []struct {
		name, statement string
		want            error
	}{
		{"an old version", insert(appendValue(nil, row, 0)), errWrong},
		{"another row's value", insert(appendValue(nil, row+1, 1)), errWrong},
		{"a short value", insert(appendValue(nil, row, 1)[:valueSize-1]), errWrong},
		{"no row", fmt.Sprint("DELETE FROM large.rows WHERE p = ", row), errWrong},
		{"the acknowledged version", insert(appendValue(nil, row, 1)), nil},
		{"a version that is in flight", insert(appendValue(nil, row, 2)), nil},
	} {
		if _, err := conn.Query(c.statement, load.One); err != nil {
			t.Fatal(err)
		}
		if err := rows.checkAll(t.Context(), db.CQLAddr(), load.One); !errors.Is(err, c.want) {
			t.Errorf("%s: the scan says %v", c.name, err)
		}
		if err := rows.traffic(rows.readBack(0, 10), load.One).run(t.Context(), db.CQLAddr()); !errors.Is(err, c.want) {
			t.Errorf("%s: the point reads say %v", c.name, err)
		}
	}
}
