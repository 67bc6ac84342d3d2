package repo

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestFindGap(t *testing.T) {
	for _, c := range []struct {
		numbers []int64
		gap     bool
	}{
		{nil, false},
		{[]int64{7, 8, 9}, false},
		{[]int64{7, 9}, true},
		{[]int64{7, 8, 9, 8, 9, 10}, false},
		{[]int64{7, 8, 9, 8, 11}, true},
		{[]int64{0x2ef125c7e88d, 0x9c1ae15017b0, 0x11f6d0bab3a3, 0x11f6d0bab3a4}, false},
		{[]int64{0x9c1ae15017b0, 0x11f6d0bab3a3, 0x11f6d0bab3a5}, true},
	} {
		var logs []Log
		for i, n := range c.numbers {
			logs = append(logs, Log{Name: fmt.Sprintf("%016x-%012x-0123456789ab", i, n)})
		}
		if gap := FindGap(logs); (gap != nil) != c.gap {
			t.Errorf("%x: %v", c.numbers, gap)
		}
	}
}

func TestPiecesStayInOrderWhenTheClockGoesBack(t *testing.T) {
	b := newBench(t)
	var appended []Log
	for range 3 {
		appended = append(appended, b.appendLog("warehouse", nil))
		b.clock = b.clock.Add(-time.Hour)
	}
	if logs, err := b.Logs(t.Context(), "warehouse", time.Time{}); !slices.Equal(logs, appended) {
		t.Errorf("%v, %v", logs, err)
	}
}

func TestAKilledPruneLeavesNoGap(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		b := newBench(t)
		for range 8 {
			b.days(Full)
			b.appendLog("warehouse", nil)
		}
		killed = b.killAt(n, func() {
			_, err := b.Prune(t.Context(), Policy{}, false)
			b.must(err)
		})
		b.must(b.CheckLogs(t.Context(), ""))
	}
}

func TestStatusLooksAtTheArchiveAndTheMirror(t *testing.T) {
	t.Parallel()
	b, mirror := newBench(t), newVault()
	b.options.OpenMirror = func(string) (Bucket, error) { return mirror, nil }
	b.days(Full)
	logs := []Log{b.appendLog("warehouse", nil), b.appendLog("warehouse", nil), b.appendLog("warehouse", nil)}
	_, err := b.Copy(t.Context(), mirror, time.Hour)
	b.must(err)
	if unmet := b.unmet(); !slices.Equal(unmet, []string{"0 errors"}) { // there has been no drill
		t.Fatalf("unmet at first: %v", unmet)
	}
	b.must(b.bucket.Delete(t.Context(), logs[1].object()))
	clear(mirror.objects)
	checks, err := b.Status(t.Context())
	b.must(err)
	gap, _ := errors.AsType[*Gap](b.CheckLogs(t.Context(), "warehouse"))
	if slices.ContainsFunc(checks, func(c Check) bool { return c.Met }) || gap == nil || checks[4].Detail != gap.Error() {
		t.Errorf("%+v, %v", checks, gap)
	}
}
