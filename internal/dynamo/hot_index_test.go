package dynamo

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/simulation"
)

const ordersByPhase = `{'TableName':'orders','BillingMode':'PAY_PER_REQUEST','KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],
	'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'N'},{'AttributeName':'phase','AttributeType':'S'},{'AttributeName':'shop','AttributeType':'N'}],
	'GlobalSecondaryIndexes':[{'IndexName':'byPhase','Projection':{'ProjectionType':'KEYS_ONLY'},
		'KeySchema':[{'AttributeName':'phase','KeyType':'HASH'},{'AttributeName':'shop','KeyType':'HASH'}]}]}`

// withHotIndexKey runs f in a second in which one key of a global index has taken all its writes.
func withHotIndexKey(t *testing.T, f func(d *doors, n *simulation.Node)) {
	throttledNode(t, `'BillingMode':'PAY_PER_REQUEST'`, func(d *doors, n *simulation.Node, _ func(string) int) {
		d.server(n).tracker = insight.NewTracker(n.Now, func() uint32 { return 0 })
		if err := d.do(n, "CreateTable", nil, ordersByPhase); err != nil {
			t.Error(err)
		}
		admitted := 0
		for i := range 1200 {
			if d.do(n, "PutItem", nil, `{'TableName':'orders','Item':{'p':{'N':'%d'},'phase':{'S':'new'},'shop':{'N':'-7'}}}`, i) == nil {
				admitted++
			}
		}
		if admitted != 1000 {
			t.Errorf("%d writes admitted, want 1000", admitted)
		}
		f(d, n)
	})
}

func TestAHotKeyOfAGlobalIndexThrottlesTheWritesThatTouchIt(t *testing.T) {
	withHotIndexKey(t, func(d *doors, n *simulation.Node) {
		const first = `'TableName':'orders','Key':{'p':{'N':'0'}}`
		const reason = `[{"reason":"IndexWriteKeyRangeThroughputExceeded","resource":"` + arnPrefix + `orders/index/byPhase"}]`
		for _, r := range []struct{ operation, body, refusal string }{
			{"PutItem", `{'TableName':'orders','Item':{'p':{'N':'-1'},'phase':{'S':'new'},'shop':{'N':'8'}}}`, ""},
			{"UpdateItem", `{` + first + `,'AttributeUpdates':{'note':{'Value':{'S':'not projected'}}}}`, ""},
			{"UpdateItem", `{` + first + `,'AttributeUpdates':{'phase':{'Value':{'S':'paid'}}}}`, reason},
			{"DeleteItem", `{` + first + `}`, reason},
			{"TransactWriteItems", `{'TransactItems':[{'Delete':{` + first + `}}]}`, "[ProvisionedThroughputExceeded]"},
		} {
			err := d.do(n, r.operation, nil, "%s", strings.ReplaceAll(r.body, "'", `"`))
			if (err == nil) != (r.refusal == "") || !strings.Contains(fmt.Sprint(err), r.refusal) {
				t.Errorf("%s %s: %v", r.operation, r.body, err)
			}
		}
		var out struct{ Count int }
		if err := d.do(n, "Scan", &out, `{'TableName':'orders','Select':'COUNT'}`); err != nil || out.Count != 1001 {
			t.Errorf("refused writes were applied: %d items, %v", out.Count, err)
		}
		time.Sleep(time.Second)
		if err := d.do(n, "DeleteItem", nil, `{`+first+`}`); err != nil {
			t.Errorf("in the next second: %v", err)
		}
	})
}

func TestAHotKeyOfAGlobalIndexIsNamed(t *testing.T) {
	withHotIndexKey(t, func(d *doors, n *simulation.Node) {
		hottest := d.server(n).tracker.Load().Keys[0]
		table, key := d.server(n).DescribePartition(hottest.Partition)
		if table != "orders/byPhase" || key != "phase = 'new' AND shop = -7" || hottest.Writes < 1000 {
			t.Errorf("the hottest key is %s of %s, with %v writes", key, table, hottest.Writes)
		}
	})
}
