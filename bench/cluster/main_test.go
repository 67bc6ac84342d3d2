//go:build linux

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(asNode) != "" {
		os.Exit(runNode())
	}
	os.Exit(m.Run())
}

func TestARowIsMeasuredAndChecked(t *testing.T) {
	base := fmt.Sprintf("127.0.14.%d", 100+6*rand.IntN(24))
	var table strings.Builder
	if err := run(t.Context(), []string{"-only", "lag-burst", "-seconds", "0.1", "-base", base}, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(table.String(), "\n| lag-burst |") {
		t.Errorf("the table lacks the row:\n%s", &table)
	}
}
