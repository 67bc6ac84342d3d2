package system

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
)

func TestNameKeepsItsAddressUntilAnotherTakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		low, high := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
		answers := map[string][]netip.Addr{"a": {high, low}}
		addresses := NewAddresses(func(ctx context.Context, host string) ([]netip.Addr, error) {
			if answers[host] == nil {
				<-ctx.Done()
			}
			return answers[host], ctx.Err()
		})
		expect := func(a, b netip.Addr) {
			t.Helper()
			addresses.Refresh(t.Context(), "a:1", "b:2")
			gotA, gotB := addresses.Numeric("a:1"), addresses.Numeric("b:2")
			if gotA != netip.AddrPortFrom(a, 1) || gotB != netip.AddrPortFrom(b, 2) {
				t.Errorf("got %s and %s, want %s and %s", gotA, gotB, a, b)
			}
		}
		expect(low, netip.Addr{})
		delete(answers, "a")
		expect(low, netip.Addr{})
		answers["b"] = []netip.Addr{low}
		expect(netip.Addr{}, low)
	})
}
