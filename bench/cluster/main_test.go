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
	for _, want := range []string{"\n| lag-burst |", "the metric's peak"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}
