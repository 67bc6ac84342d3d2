package cql_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/vfs"
)

// withSlowFile runs a test on a lone node whose table has a partition of 3,000 rows of 3 KB
// in a file of which every read takes delay. It counts those reads.
func withSlowFile(t *testing.T, delay time.Duration, test func(d *doors, reads *atomic.Int64)) {
	simulate(t, 1, func(d *doors) {
		d.define("CREATE TABLE t (k int, c int, v blob, PRIMARY KEY (k, c))")
		value, noise := make([]byte, 3000), rand.NewChaCha8([32]byte{})
		for c := range 3000 {
			_, _ = noise.Read(value) // it cannot fail
			_, err := d.try("a", fmt.Sprintf("INSERT INTO t (k, c, v) VALUES (0, %d, ?)", c), value)
			d.Must(err)
		}
		d.Must(d.Node("a").Compact())
		var reads atomic.Int64
		d.Disk("a").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				reads.Add(1)
				time.Sleep(delay)
			}
			return nil
		})
		test(d, &reads)
	})
}

func TestALongScanThatMakesProgressFinishes(t *testing.T) {
	withSlowFile(t, 100*time.Millisecond, func(d *doors, _ *atomic.Int64) {
		d.expect("a", "SELECT count(*) FROM t", "3000")
	})
}

func TestALocalScanThatCrawlsTimesOut(t *testing.T) {
	withSlowFile(t, time.Second, func(d *doors, _ *atomic.Int64) {
		for _, text := range []string{"SELECT count(*) FROM t", "SELECT c FROM t WHERE k = 0"} {
			_, err := d.try("a", text)
			wantError(t, err, cqlerr.CodeReadTimeout, "timed out")
		}
	})
}

func TestAScanEndsWhenItsClientGoes(t *testing.T) {
	withSlowFile(t, 100*time.Millisecond, func(d *doors, reads *atomic.Int64) {
		conn := d.dial("a")
		ctx, cancel := context.WithTimeout(d.T.Context(), time.Second)
		defer cancel()
		_, err := conn.Query(ctx, "SELECT count(*) FROM t", params())
		d.Must(conn.Close())
		before := reads.Load()
		time.Sleep(time.Minute)
		if more := reads.Load() - before; err == nil || more > 4 {
			t.Errorf("the scan ended with %v, and made %d reads after its client had gone", err, more)
		}
	})
}
