package dynamo

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/simulation"
)

// The coordinator is cut off one round trip later each time, until the transaction gets through.
// Where its ledger row lies is random, so the sweep repeats until one cut has left a commit in doubt.
func TestOnlyA500LeavesATransactionInDoubt(t *testing.T) {
	const roundTrip = 20 * time.Millisecond
	withTable(t, []string{"a", "b", "c"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		c.Network.SetFaults(simnet.Faults{MinDelay: roundTrip / 2, MaxDelay: roundTrip / 2})
		const put = `{'Put':{'TableName':'tab','Item':{'p':{'S':'%s%d'}}}}`
		const get = `{'Get':{'TableName':'tab','Key':{'p':{'S':'%s%d'}}}}`
		const maxAttempts = 500
		doubtful := 0
		for i, trips, done := 0, 0, false; (!done || doubtful == 0) && i < maxAttempts; i, trips = i+1, trips+1 {
			if done {
				trips = 0
			}
			cut := time.AfterFunc(time.Duration(trips)*roundTrip+roundTrip*3/4, func() { c.Network.Partition([]string{"a"}, []string{"b", "c"}) })
			err := d.do(n, "TransactWriteItems", nil, `{'TransactItems':[`+put+`,`+put+`]}`, "x", i, "y", i)
			cut.Stop()
			c.Network.Heal()
			time.Sleep(15 * time.Second)
			var out struct {
				Responses []struct{ Item map[string]any }
			}
			c.Must(d.do(c.Node("b"), "TransactGetItems", &out, `{'TransactItems':[`+get+`,`+get+`]}`, "x", i, "y", i))
			applied := out.Responses[0].Item != nil
			if done = err == nil; applied != (out.Responses[1].Item != nil) || applied != done && !is(err, "InternalServerError") {
				c.T.Errorf("cut after %d round trips: error %v, items %v", trips, err, out.Responses)
			}
			if applied && !done {
				doubtful++
			}
		}
		if doubtful == 0 {
			c.T.Error("no cut fell between the decision and its reply")
		}
	})
}

func TestABatchWithAWriteInDoubtIsA500(t *testing.T) {
	unavailable, timeout := &coordinator.Unavailable{}, context.DeadlineExceeded
	if got := exception(wholeFailure([]error{unavailable, timeout})); got.Type != fault.Internal {
		t.Errorf("got %s", got.Type)
	}
	if got := exception(wholeFailure([]error{unavailable, unavailable})); got.Type != fault.ServiceUnavailable {
		t.Errorf("with nothing in doubt, got %s", got.Type)
	}
}

func TestNoParameterIsIgnored(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const create, update = `{'TableName':'new','BillingMode':'PAY_PER_REQUEST',` + simpleKey, `{'TableName':'tab'`
		for _, r := range []struct{ name, operation, body string }{
			{"VectorIndexes", "CreateTable", create + `,'%s':[{}]}`},
			{"GlobalTableSourceArn", "CreateTable", create + `,'%s':'arn'}`},
			{"MultiRegionConsistency", "UpdateTable", update + `,'%s':'STRONG'}`},
		} {
			if err := d.do(n, r.operation, nil, r.body, r.name); !is(err, "ValidationException") || !strings.Contains(err.Error(), r.name+" is not supported") {
				c.T.Errorf("%s: %v", r.name, err)
			}
		}
		c.Must(d.do(n, "CreateTable", nil, create+`,'SSESpecification':{'Enabled':false},'VectorIndexes':[],'ResourcePolicy':null}`))

		var out struct{ StreamDescription struct{ Shards []any } }
		stream := d.server(n).store.Catalog.Table("tab").Stream
		c.Must(d.do(n, "DescribeStream", &out, `{'StreamArn':%q,'ShardFilter':{'Type':'CHILD_SHARDS','ShardId':%q}}`, streamARN(stream), shardID(stream, 0)))
		if children := out.StreamDescription.Shards; len(children) > 0 {
			c.T.Errorf("a shard has the children %v", children)
		}
	})
}

func TestLongListsAreAnsweredBriefly(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		list := func(n int, format string) string {
			members := make([]string, n)
			for i := range members {
				members[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
			}
			return strings.Join(members, ",")
		}
		const key = `'TableName':'tab','Key':{'p':{'S':'a'}}`
		// An update that copied the item for each attribute would take minutes.
		c.Must(d.do(n, "UpdateItem", nil, `{`+key+`,'AttributeUpdates':{%s}}`, list(40_000, `"a#":{"Value":{"N":"1"}}`)))
		for _, request := range [][3]string{
			{"CreateTable", `{'TableName':'new','AttributeDefinitions':[%s]}`, `{}`},
			{"CreateTable", `{'TableName':'new','KeySchema':[%s]}`, `{}`},
			{"CreateTable", `{'TableName':'new','GlobalSecondaryIndexes':[%s]}`, `{}`},
			{"TransactWriteItems", `{'TransactItems':[%s]}`, `{"Put":{}}`},
			{"BatchWriteItem", `{'RequestItems':{%s}}`, `"table#":[]`},
		} {
			if err := d.do(n, request[0], nil, request[1], list(10_000, request[2])); !is(err, "ValidationException") || len(err.Error()) > 32<<10 {
				c.T.Errorf("%s: %.200v in %d bytes", request[1], err, len(fmt.Sprint(err)))
			}
		}
	})
}

func TestShardIteratorsAreChecked(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		for i := range 40 {
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'%d'}}}`, i))
		}
		stream := d.server(n).store.Catalog.Table("tab").Stream
		var out struct{ ShardIterator string }
		open := func(shard, kind, number string) error {
			return d.do(n, "GetShardIterator", &out, `{'StreamArn':%q,'ShardId':%q,'ShardIteratorType':%q,'SequenceNumber':%q}`, streamARN(stream), shard, kind, number)
		}
		read := func(iterator string) error { return d.do(n, "GetRecords", nil, `{'ShardIterator':%q}`, iterator) }
		refused := func(what, exception string, err error) {
			if !is(err, exception+"Exception") {
				c.T.Errorf("%s: got %v, want %s", what, err, exception)
			}
		}
		first := shardID(stream, 0)
		refused("an unknown shard", "ResourceNotFound", open(shardID(stream, 9), "LATEST", ""))
		refused("no number", "Validation", open(first, "AT_SEQUENCE_NUMBER", ""))
		refused("a needless number", "Validation", open(first, "LATEST", sequenceNumber(0, 1)))
		refused("another shard's number", "Validation", open(first, "AT_SEQUENCE_NUMBER", sequenceNumber(1, 1)))
		refused("a number to come", "Validation", open(first, "AT_SEQUENCE_NUMBER", sequenceNumber(0, 41)))
		refused("no time", "Validation", open(first, "AT_TIMESTAMP", ""))
		const timed = `{'StreamArn':%q,'ShardId':%q,'ShardIteratorType':%q,'Timestamp':%d}`
		refused("a needless time", "Validation", d.do(n, "GetShardIterator", nil, timed, streamARN(stream), first, "LATEST", n.Now().Unix()))
		refused("a time to come", "Validation", d.do(n, "GetShardIterator", nil, timed, streamARN(stream), first, "AT_TIMESTAMP", n.Now().Unix()+2))
		refused("not an iterator", "Validation", read("99|0|0|x"))
		refused("an iterator of no shard", "Validation", read(position{arn: streamARN(stream), shard: 9, issued: n.Now().Unix()}.String()))

		c.Must(open(first, "AT_SEQUENCE_NUMBER", sequenceNumber(0, 1)))
		n.Skew(14 * time.Minute)
		c.Must(read(out.ShardIterator))
		n.Skew(16 * time.Minute)
		refused("an old iterator", "ExpiredIterator", read(out.ShardIterator))

		n.Skew(25 * time.Hour)
		c.Must(open(first, "AT_SEQUENCE_NUMBER", sequenceNumber(0, 1)))
		refused("an old record", "TrimmedDataAccess", read(out.ShardIterator))
		c.Must(open(first, "TRIM_HORIZON", ""))
		c.Must(read(out.ShardIterator))
	})
}
