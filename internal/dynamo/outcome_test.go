package dynamo

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/storage"
)

func TestAnUnknownOutcomeIsNeverThrottlingOr503(t *testing.T) {
	for _, err := range []error{
		&coordinator.Failure{Cause: storage.ErrOverloaded},
		errors.Join(&coordinator.Unavailable{}, &coordinator.Timeout{}),
	} {
		if got := exception(err).Type; got != fault.Internal {
			t.Errorf("%v: got %s", err, got)
		}
	}
}

// With two of five nodes silent, some members of a batch are written and others time out.
func TestAWriteInDoubtIsNotUnprocessed(t *testing.T) {
	withTable(t, []string{"a", "b", "c", "d", "e"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		puts := make([]string, maxBatchWrites)
		for i := range puts {
			puts[i] = fmt.Sprintf(`{"PutRequest":{"Item":{"p":{"S":"%d"}}}}`, i)
		}
		for _, deaf := range []string{"a", "b", "c"} { // so that none can relay
			c.Network.Cut("d", deaf)
			c.Network.Cut("e", deaf)
		}
		var out struct{ UnprocessedItems map[string][]any }
		err := d.do(n, "BatchWriteItem", &out, `{'RequestItems':{'tab':[%s]}}`, strings.Join(puts, ","))
		if !is(err, "InternalServerError") {
			c.T.Errorf("got %v, with %d unprocessed", err, len(out.UnprocessedItems["tab"]))
		}
	})
}
