package dynamo

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/simulation"
)

const listItems = 20

// withLongLists runs f on one node and on three, whose requests have 1 MiB. The table "tab" has
// items with a list, of which two at most can be changed side by side.
func withLongLists(t *testing.T, f func(*simulation.Cluster, *doors, *simulation.Node)) {
	for _, names := range [][]string{{"a"}, {"a", "b", "c"}} {
		simulation.Test(t, 1, func(c *simulation.Cluster) {
			d := &doors{}
			c.Attach = d.attach
			c.Budget = &budget.Limits{Large: 1 << 20, PeerLarge: 256 << 10, Allowance: budget.Allowance}
			c.Grow("dc", names...)
			n := c.Node("a")
			c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab','BillingMode':'PAY_PER_REQUEST',`+simpleKey+`}`))
			c.Settle()
			for i := range listItems {
				c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'%d'},'l':{'L':[%s]}}}`, i, repeated(1500, `{"N":"%d"}`)))
			}
			f(c, d, n)
		})
	}
}

// repeated returns format applied to each number below n, with commas between.
func repeated(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(strings.ReplaceAll(format, "'", `"`), i)
	}
	return strings.Join(parts, ",")
}

func updateAll(d *doors, n *simulation.Node, expression string) error {
	return d.do(n, "TransactWriteItems", nil, `{'TransactItems':[%s]}`, repeated(listItems,
		`{'Update':{'TableName':'tab','Key':{'p':{'S':'%d'}},'UpdateExpression':'`+expression+`','ExpressionAttributeValues':{':v':{'L':[{'N':'1'}]}}}}`))
}

func expectMatches(c *simulation.Cluster, d *doors, n *simulation.Node, filter string, value, want int) {
	c.T.Helper()
	var out struct{ Count int }
	c.Must(d.do(n, "Scan", &out, `{'TableName':'tab','ConsistentRead':true,'Select':'COUNT','FilterExpression':%q,'ExpressionAttributeValues':{':v':{'N':'%d'}}}`, filter, value))
	if out.Count != want {
		c.T.Errorf("%d items have %s for %d, want %d", out.Count, filter, value, want)
	}
}

func wantException(t *testing.T, err error, name, words string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), name) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %.300v; want a %s with %q", err, name, words)
	}
}

func TestATransactionNeedNotHoldAllItsItemsAtOnce(t *testing.T) {
	withLongLists(t, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		c.Must(updateAll(d, n, "SET a = :v"))
		c.Must(updateAll(d, n, "SET l = list_append(l, :v)"))
		expectMatches(c, d, n, "a[0] = :v", 1, listItems)
		expectMatches(c, d, n, "size(l) = :v", 1501, listItems)
	})
}

func TestAWriteThatFindsNoRoomIsThrottledAndAppliesNothing(t *testing.T) {
	withLongLists(t, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		share := d.server(n).share
		hold := share.Hold(share.Largest() - 100<<10)
		wantException(c.T, updateAll(d, n, "SET l = list_append(l, :v)"), "ThrottlingException", "--memory")
		err := d.do(n, "UpdateItem", nil, `{'TableName':'tab','Key':{'p':{'S':'0'}},'UpdateExpression':'REMOVE l[0]'}`)
		wantException(c.T, err, "ThrottlingException", "--memory")
		hold.Release()
		time.Sleep(time.Minute)
		expectMatches(c, d, n, "size(l) = :v", 1500, listItems)
	})
}

func TestABatchLeavesUnprocessedWhatDoesNotFit(t *testing.T) {
	withLongLists(t, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		for _, projection := range []string{"", `'ProjectionExpression':'l',`} {
			var out struct {
				Responses       map[string][]struct{}
				UnprocessedKeys map[string]struct{ Keys []struct{} }
			}
			c.Must(d.do(n, "BatchGetItem", &out, `{'RequestItems':{'tab':{`+projection+`'Keys':[%s]}}}`, repeated(listItems, `{'p':{'S':'%d'}}`)))
			if got, left := len(out.Responses["tab"]), len(out.UnprocessedKeys["tab"].Keys); got == 0 || left == 0 || got+left != listItems {
				c.T.Errorf("%s %d items came, and %d were left", projection, got, left)
			}
		}
	})
}

func TestABodyThatCannotBeDecodedInTheBudgetIsRefusedByName(t *testing.T) {
	withLongLists(t, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		err := d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'x'},'l':{'NS':[%s]}}}`, repeated(20_000, `"%d"`))
		wantException(c.T, err, "ValidationException", "one request may hold 1024 KiB")
	})
}
