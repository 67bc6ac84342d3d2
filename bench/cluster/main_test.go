//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(asNode) != "" {
		os.Exit(runNode())
	}
	os.Exit(m.Run())
}

// claimAddresses returns the first of a cluster's addresses. They belong to whoever listens on its
// claimPort, so another run of this test takes others.
func claimAddresses(t *testing.T) string {
	const claimPort, addresses = ":7069", 2 * clusterSize
	var err error
	for first := 1; first+addresses < 255; first += addresses {
		base := fmt.Sprint("127.0.14.", first)
		var claim net.Listener
		claim, err = net.Listen("tcp", base+claimPort)
		if err == nil {
			t.Cleanup(func() { claim.Close() })
			return base
		}
	}
	t.Fatal(err)
	return ""
}

func TestARowIsMeasuredAndChecked(t *testing.T) {
	var table strings.Builder
	if err := run(t.Context(), []string{"-only", "lag-burst", "-seconds", "0.1", "-base", claimAddresses(t)}, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"\n| lag-burst |", "the metric's peak"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

func TestLocksAreProfiled(t *testing.T) {
	var table strings.Builder
	if err := run(t.Context(), []string{"-locks", "8", "-only", "counter-1", "-seconds", "0.1", "-base", claimAddresses(t)}, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`\n\| counter-1 \| [\d.,]+ \| [\d.]+ \| .* \| [\d.]+ \|\n`).MatchString(table.String()) {
		t.Errorf("the table lacks its figures:\n%s", &table)
	}
}
