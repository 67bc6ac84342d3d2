package cli

import (
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"
)

func findSSTable(ts *testscript.TestScript, _ bool, args []string) {
	dir := filepath.Join("anillo-data", "storage", "sstables")
	paths, err := filepath.Glob(ts.MkAbs(filepath.Join(dir, args[0])))
	if ts.Check(err); len(paths) != 1 {
		ts.Fatalf("%s matches %v", args[0], paths)
	}
	ts.Setenv("SSTABLE", filepath.Join(dir, filepath.Base(paths[0])))
}

func damage(ts *testscript.TestScript, _ bool, args []string) {
	const inFirstBlock = 30
	contents := []byte(ts.ReadFile(args[0]))
	contents[inFirstBlock]++
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), contents, 0o600))
}
