package cluster_test

import (
	"io"
	"testing"
	"time"

	"github.com/aws/smithy-go"
)

// A run that passes proves something only if its checkers reject the histories that they should.

var (
	errRefused error = &smithy.GenericAPIError{Code: "ServiceUnavailable"}
	errUnknown       = io.ErrUnexpectedEOF
)

func readOf(found int64) access { return access{found: found} }
func swapOf(expected, value int64) access {
	return access{expected: expected, value: value, applied: true}
}

func failedSwapOf(expected, value int64, err error) access {
	return access{expected: expected, value: value, err: err}
}

func wantVerdict(t *testing.T, name string, legal bool, err error) {
	t.Helper()
	if legal != (err == nil) {
		t.Errorf("%s: legal is %v, but the checker says %v", name, legal, err)
	}
}

func TestRegisterChecker(t *testing.T) {
	for _, c := range []struct {
		name    string
		legal   bool
		history []access
	}{
		{"in turn", true, []access{swapOf(0, 1), readOf(1), swapOf(1, 2)}},
		{"unknown, never applied", true, []access{failedSwapOf(0, 1, errUnknown), swapOf(0, 2)}},
		{"unknown, applied late", true, []access{failedSwapOf(0, 1, errUnknown), readOf(0), readOf(1)}},
		{"unknown, applied and undone", false, []access{failedSwapOf(0, 1, errUnknown), readOf(1), readOf(0)}},
		{"stale read", false, []access{swapOf(0, 1), readOf(0)}},
		{"two winners", false, []access{swapOf(0, 1), swapOf(0, 2)}},
		{"a true condition fails", false, []access{swapOf(0, 1), {expected: 1, value: 2, found: 1}}},
		{"refused, yet applied", false, []access{failedSwapOf(0, 1, errRefused), readOf(1)}},
	} {
		for i := range c.history {
			c.history[i].call = time.Unix(int64(2*i), 0)
			c.history[i].ret = time.Unix(int64(2*i+1), 0)
		}
		wantVerdict(t, c.name, c.legal, checkRegister(0, c.history))
	}
}

func TestListChecker(t *testing.T) {
	appends := []access{swapOf(0, 1), swapOf(1, 2), failedSwapOf(2, 3, errUnknown), failedSwapOf(2, 4, errRefused)}
	wantVerdict(t, "without the unknown", true, checkList([]int64{1, 2}, appends))
	wantVerdict(t, "with the unknown", true, checkList([]int64{1, 2, 3}, appends))
	wantVerdict(t, "out of order", false, checkList([]int64{2, 1}, appends))
	wantVerdict(t, "doubled", false, checkList([]int64{1, 2, 2}, appends))
	wantVerdict(t, "lost", false, checkList([]int64{1}, appends))
	wantVerdict(t, "refused, yet applied", false, checkList([]int64{1, 2, 4}, appends))
}

func TestTransferChecker(t *testing.T) {
	history := []transfer{{receipt: 1, to: 1, amount: 5}, {receipt: 2, to: 2, amount: 7, err: errUnknown}, {receipt: 3, err: errRefused}}
	if sums, err := replayTransfers(history, map[int64]bool{1: true, 2: true}); err != nil || sums != (balances{-12, 5, 7}) {
		t.Errorf("the balances are %v: %v", sums, err)
	}
	_, err := replayTransfers(history, map[int64]bool{2: true})
	wantVerdict(t, "lost", false, err)
	_, err = replayTransfers(history, map[int64]bool{1: true, 3: true})
	wantVerdict(t, "refused, yet applied", false, err)
}

func TestStreamChecker(t *testing.T) {
	for _, c := range []struct {
		name  string
		legal bool
		next  change
	}{
		{"in order", true, change{7, 0, 3}},
		{"after a gap", false, change{7, 3, 4}},
		{"the last again", false, change{7, 2, 0}},
		{"the first again", false, change{7, 0, 1}},
	} {
		log := newChangeLog()
		for _, earlier := range []change{{7, 0, 1}, {7, 1, 2}, {7, 2, 0}} {
			must(t, log.deliver(earlier))
		}
		wantVerdict(t, c.name, c.legal, log.deliver(c.next))
	}
}
