package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheGuideShowsTheOutput(t *testing.T) {
	var out strings.Builder
	if err := simulate(t.Context(), &out, t.TempDir()); err != nil {
		t.Fatal(err)
	}
	guide, err := os.ReadFile("../../docs/backup.md")
	if err != nil {
		t.Fatal(err)
	}
	// What is stored varies by a few bytes with ids and paths, so only the rest is compared.
	for line := range strings.Lines(out.String()) {
		const stored, pieces = 37, 45
		if !strings.Contains(string(guide), line[:stored]) || !strings.Contains(string(guide), line[pieces:]) {
			t.Errorf("docs/backup.md lacks the line %q", line)
		}
	}
}
