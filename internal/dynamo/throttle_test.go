package dynamo

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

const simpleKey = `'KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'}]`

func is(err error, name string) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.name == name
}

// throttledNode runs f on a node whose table has the given billing, from the start of a second.
func throttledNode(t *testing.T, billing string, f func(d *doors, n *simulation.Node, put func(key string) (admitted int))) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		d := &doors{throttle: true}
		c.Attach = d.attach
		c.Grow("dc", "a")
		n := c.Node("a")
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab',`+billing+`,`+simpleKey+`}`))
		n.Skew(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		f(d, n, func(key string) int {
			err := d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':%q}}}`, key)
			if is(err, "ProvisionedThroughputExceededException") {
				return 0
			}
			c.Must(err)
			return 1
		})
	})
}

func TestAHotKeyIsThrottledUntilItIsSpread(t *testing.T) {
	for suffixes, want := range map[int]int{1: 1000, 10: 2500} {
		throttledNode(t, `'BillingMode':'PAY_PER_REQUEST'`, func(_ *doors, _ *simulation.Node, put func(string) int) {
			for second := range 2 {
				admitted := 0
				for i := range 2500 {
					admitted += put(fmt.Sprint("PROMO#", i%suffixes))
				}
				if admitted != want {
					t.Errorf("%d suffixes, second %d: %d of 2500 writes admitted, want %d", suffixes, second, admitted, want)
				}
				time.Sleep(time.Second)
			}
		})
	}
}

func TestUnusedCapacityIsSavedForFiveMinutes(t *testing.T) {
	const billing = `'ProvisionedThroughput':{'ReadCapacityUnits':1,'WriteCapacityUnits':2}`
	throttledNode(t, billing, func(d *doors, n *simulation.Node, put func(string) int) {
		var out struct{ UnprocessedItems map[string][]any }
		err := d.do(n, "BatchWriteItem", &out, `{'RequestItems':{'tab':[{'PutRequest':{'Item':{'p':{'S':'a'}}}},`+
			`{'PutRequest':{'Item':{'p':{'S':'b'}}}},{'PutRequest':{'Item':{'p':{'S':'c'}}}}]}}`)
		if err != nil || len(out.UnprocessedItems["tab"]) != 1 {
			t.Errorf("a batch of 3 with 2 units: unprocessed %v, error %v", out.UnprocessedItems, err)
		}
		n.Skew(time.Hour)
		admitted := 0
		for i := range 700 {
			admitted += put(fmt.Sprint(i))
		}
		if admitted != 600 {
			t.Errorf("%d writes admitted after an idle hour, want 600", admitted)
		}
	})
}

func TestAnOnDemandTableIsHeldToItsMaximum(t *testing.T) {
	const billing = `'BillingMode':'PAY_PER_REQUEST','OnDemandThroughput':{'MaxWriteRequestUnits':5}`
	throttledNode(t, billing, func(d *doors, n *simulation.Node, put func(string) int) {
		for i := range 5 {
			if put(fmt.Sprint(i)) == 0 {
				t.Errorf("write %d is throttled", i)
			}
		}
		err := d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'6'}}}`)
		if !is(err, "ThrottlingException") || !strings.Contains(err.Error(), `"throttlingReasons":[{"reason":"TableWriteMaxOnDemandThroughputExceeded"`) {
			t.Errorf("the sixth write in a second: %v", err)
		}
		if err := d.do(n, "GetItem", nil, `{'TableName':'tab','Key':{'p':{'S':'1'}}}`); err != nil {
			t.Errorf("reads have no maximum: %v", err)
		}
	})
}

func TestAFullItemCollectionCanOnlyShrink(t *testing.T) {
	throttledNode(t, `'BillingMode':'PAY_PER_REQUEST'`, func(d *doors, n *simulation.Node, _ func(string) int) {
		d.server(n).collections.Limit = 300
		err := d.do(n, "CreateTable", nil, `{'TableName':'local','BillingMode':'PAY_PER_REQUEST',
			'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'N'},{'AttributeName':'v','AttributeType':'S'}],
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}],
			'LocalSecondaryIndexes':[{'IndexName':'byV','Projection':{'ProjectionType':'ALL'},
				'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'v','KeyType':'RANGE'}]}]}`)
		if err != nil {
			t.Error(err)
		}
		for i, step := range []struct {
			partition  string
			sort, size int
			refused    bool
		}{{"a", 1, 100, false}, {"a", 2, 100, false}, {"a", 3, 1, true}, {"a", 2, 101, true}, {"b", 3, 1, false}, {"a", 2, 1, false}, {"a", 3, 1, false}} {
			err := d.do(n, "PutItem", nil, `{'TableName':'local','Item':{'p':{'S':%q},'s':{'N':'%d'},'v':{'S':'%0*d'}}}`, step.partition, step.sort, step.size, 0)
			if is(err, "ItemCollectionSizeLimitExceededException") != step.refused || !step.refused && err != nil {
				t.Errorf("step %d, %+v: %v", i, step, err)
			}
		}
	})
}
