//go:build linux

package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/anillodb/anillo/bench/load"
)

const (
	moreTables  = 10 // times as many
	maxCPURatio = 12
	// tableCopies on as many nodes, and one more node, make a join both copy and give up ranges.
	tableCopies = 2
)

// A step is work on a number of tables. Those with no title only prepare or check.
type step struct {
	title string
	run   func(t *trial, tables int) error
}

var tableSteps = []step{
	{"CREATE", forEachTable("CREATE TABLE large.t%[1]d (p bigint PRIMARY KEY, v text)")},
	{"", forEachTable("INSERT INTO large.t%[1]d (p, v) VALUES (%[1]d, 'row %[1]d')")},
	{"flush", func(t *trial, _ int) error { return t.flush() }},
	{"join", joinTables},
	{"repair", repairTables},
	{"", checkTables},
}

func measureTables(t *trial) error {
	few, err := t.costOfTables(t.tables)
	if err != nil {
		return err
	}
	many, err := t.costOfTables(moreTables * t.tables)
	for i, cpu := range many {
		if tableSteps[i].title == "" {
			continue
		}
		times := ratio(cpu, few[i])
		t.report(fmt.Sprintf("CPU of %s, from %d tables to %d", tableSteps[i].title, t.tables, moreTables*t.tables),
			fmt.Sprintf("%.1f times: %s, then %s", times, seconds(few[i]), seconds(cpu)), "at most 12 times", times <= maxCPURatio)
	}
	return err
}

// costOfTables returns the CPU time of all nodes for each step that has succeeded, on a new cluster.
func (t *trial) costOfTables(tables int) (costs []time.Duration, err error) {
	if err := t.start(t.tableDirs(tables)[:tableCopies]); err != nil {
		return nil, err
	}
	if err := t.execute(createKeyspace(tableCopies)); err != nil {
		return nil, err
	}
	for _, s := range tableSteps {
		cpu, err := t.costOfStep(s, tables)
		if err != nil {
			return costs, err
		}
		costs = append(costs, cpu)
	}
	t.kill()
	return costs, nil
}

// costOfStep counts the work that a step leaves behind, and all the time of a node that it starts.
func (t *trial) costOfStep(s step, tables int) (time.Duration, error) {
	before, err := usageOf(t.running...)
	if err != nil {
		return 0, err
	}
	if err := s.run(t, tables); err != nil {
		return 0, err
	}
	if err := t.awaitQuiet(); err != nil {
		return 0, err
	}
	after, err := usageOf(t.running...)
	cpu := after.cpu - before.cpu
	if s.title != "" {
		t.say("%s of %d tables: %s of CPU", s.title, tables, seconds(cpu))
	}
	return cpu, err
}

func (t *trial) tableDirs(tables int) []string {
	return nodeDirs(filepath.Join(t.dir, strconv.Itoa(tables)), tableCopies+1)
}

func forEachTable(format string) func(*trial, int) error {
	return func(t *trial, tables int) error {
		var statements []string
		for i := range tables {
			statements = append(statements, fmt.Sprintf(format, i))
		}
		return t.execute(statements...)
	}
}

func joinTables(t *trial, tables int) error {
	if _, err := t.launchNode(tableCopies, t.tableDirs(tables)[tableCopies]); err != nil {
		return err
	}
	// Asking costs the nodes CPU, so it begins only when they have little to do.
	return t.await(t.maxWait, func() error {
		if err := t.awaitQuiet(); err != nil {
			return err
		}
		return t.checkSteady()
	})
}

func repairTables(t *trial, _ int) error {
	_, err := t.command("repair", "large", "--host", t.running[0].IP)
	return err
}

func checkTables(t *trial, tables int) error {
	conn, err := dial(t.ctx, t.running[tableCopies].cql())
	if err != nil {
		return err
	}
	defer conn.Close()
	for i := range tables {
		result, err := conn.Query(fmt.Sprintf("SELECT v FROM large.t%[1]d WHERE p = %[1]d", i), load.One)
		if err != nil {
			return err
		}
		if !bytes.HasSuffix(result, fmt.Append(nil, "row ", i)) {
			return fmt.Errorf("%w: table %d holds %.200q", errWrong, i, result)
		}
	}
	return nil
}
