package main

import (
	"database/sql"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"anillo-sqlite": main}) }

// TestScripts runs testdata/*.txtar, in which "sql FILE STATEMENTS" changes a database.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"sql": func(ts *testscript.TestScript, _ bool, args []string) {
			db, err := sql.Open("sqlite", ts.MkAbs(args[0]))
			ts.Check(err)
			defer db.Close()
			_, err = db.Exec(args[1])
			ts.Check(err)
		},
	}})
}
