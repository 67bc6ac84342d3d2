package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
)

func TestASlowReaderDoesNotTimeOutAScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scan Scan
		partitions := make([]row.Update, 3*scanPageSteps)
		for i := range partitions {
			partitions[i].Key = row.TokenKey(int64(i))
		}
		scan.Reset(t.Context(), row.Partitions(partitions), time.Second)
		seen := 0
		for ; scan.NextPartition() != nil; seen++ {
			time.Sleep(time.Minute)
		}
		if seen != len(partitions) || scan.Err() != nil {
			t.Errorf("the scan ended after %d partitions with %v", seen, scan.Err())
		}
	})
}
