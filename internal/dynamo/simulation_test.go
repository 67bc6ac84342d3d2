package dynamo

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/anillodb/anillo/internal/simulation"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulation")
	seeds     = flag.Uint64("seeds", 3, "how many seeds to run")
)

// TestSimulation runs the API on clusters that lose messages, power and nodes.
func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			d := &doors{}
			simulation.Run(t, seed, func(c *simulation.Cluster) { c.Attach = d.attach }, &register{doors: d}, &bank{doors: d})
		})
	}
}

type number struct{ N string }

func (n number) value() int {
	v, _ := strconv.Atoi(n.N) // a missing number is zero
	return v
}

// register checks that writes, deletes and consistent reads of an item are linearizable.
type register struct {
	*doors
	clock   atomic.Int64
	mu      sync.Mutex
	history []porcupine.Operation
}

// A swap saw one value, unless it is blind, and left another, unless it is a read.
type swap struct {
	read, blind bool
	saw, left   int
}

func (w *register) Setup(c *simulation.Cluster) []simulation.Client {
	c.Must(w.do(c.Nodes()[0], "CreateTable", nil, `{'TableName':'register','BillingMode':'PAY_PER_REQUEST',`+simpleKey+`}`))
	return slices.Repeat([]simulation.Client{w.access}, 3)
}

func (w *register) access(n *simulation.Node, rng *rand.Rand) {
	op := porcupine.Operation{Call: w.clock.Add(1)}
	var out struct{ Item, Attributes struct{ V number } }
	var s swap
	var err error
	switch kind := rng.IntN(8); {
	case kind == 0:
		err = w.do(n, "DeleteItem", &out, `{'TableName':'register','Key':{'p':{'S':'r'}},'ReturnValues':'ALL_OLD'}`)
	case kind < 3:
		s.left = int(op.Call)
		err = w.do(n, "PutItem", &out, `{'TableName':'register','Item':{'p':{'S':'r'},'V':{'N':'%d'}},'ReturnValues':'ALL_OLD'}`, s.left)
	default:
		s.read = true
		err = w.do(n, "GetItem", &out, `{'TableName':'register','Key':{'p':{'S':'r'}},'ConsistentRead':true}`)
	}
	if err != nil && (s.read || is(err, "ServiceUnavailable")) {
		return
	}
	if s.saw, s.blind, op.Return = out.Item.V.value()+out.Attributes.V.value(), err != nil, w.clock.Add(1); s.blind {
		op.Return = math.MaxInt64 // it may take effect at any time, or never
	}
	op.Input = s
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, op)
}

func (w *register) Check(c *simulation.Cluster) {
	// A blind write that nothing saw can be taken never to have happened, which keeps the search small.
	history := slices.DeleteFunc(slices.Clone(w.history), func(op porcupine.Operation) bool {
		s := op.Input.(swap)
		return s.blind && s.left != 0 && !slices.ContainsFunc(w.history, func(other porcupine.Operation) bool { return other.Input.(swap).saw == s.left })
	})
	model := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, input, _ any) (bool, any) {
			s := input.(swap)
			if s.read {
				s.left = state.(int)
			}
			return s.blind || s.saw == state, s.left
		},
	}
	if len(history) == 0 || !porcupine.CheckOperations(model, history) {
		c.T.Errorf("the item's history is empty or not linearizable: %+v", w.history)
	}
}

const accounts = 6

// bank moves money between accounts whose balances add up to zero, and each of which
// counts its transfers. Its table has a stream, a local index by that count, and
// a global one by balance that is added while the transfers run.
type bank struct {
	*doors
	cluster                    *simulation.Cluster
	indexed                    atomic.Bool
	transfers, inDoubt, audits atomic.Int64
	applied                    atomic.Int64 // transfers, by the latest audit
}

const (
	bankKeys = `'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}],
		'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'S'},{'AttributeName':'C','AttributeType':'N'}],
		'LocalSecondaryIndexes':[{'IndexName':'counts','Projection':{'ProjectionType':'ALL'},
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'C','KeyType':'RANGE'}]}]`
	bankAccount = `'TableName':'bank','Key':{'p':{'S':'%d'},'s':{'S':'main'}}`
)

func (w *bank) Setup(c *simulation.Cluster) []simulation.Client {
	w.cluster = c
	c.Must(w.do(c.Nodes()[0], "CreateTable", nil, `{'TableName':'bank','BillingMode':'PAY_PER_REQUEST',`+bankKeys+
		`,'StreamSpecification':{'StreamEnabled':true,'StreamViewType':'NEW_AND_OLD_IMAGES'}}`))
	transfer := func(n *simulation.Node, rng *rand.Rand) {
		from := rng.IntN(accounts)
		if w.transfer(n, from, (from+1+rng.IntN(accounts-1))%accounts, 1+rng.IntN(100)) == nil && w.transfers.Load() > 3 {
			w.addIndex(n)
		}
	}
	return []simulation.Client{transfer, transfer, func(n *simulation.Node, _ *rand.Rand) { _ = w.audit(n) }}
}

func (w *bank) addIndex(n *simulation.Node) {
	if !w.indexed.Load() {
		err := w.do(n, "UpdateTable", nil, `{'TableName':'bank','AttributeDefinitions':[{'AttributeName':'V','AttributeType':'N'}],'GlobalSecondaryIndexUpdates':`+
			`[{'Create':{'IndexName':'balances','KeySchema':[{'AttributeName':'V','KeyType':'HASH'}],'Projection':{'ProjectionType':'ALL'}}}]}`)
		w.indexed.Store(err == nil || is(err, "ValidationException"))
	}
}

func (w *bank) transfer(n *simulation.Node, from, to, amount int) error {
	const add = `{'Update':{` + bankAccount + `,'UpdateExpression':'ADD V :v, C :one','ExpressionAttributeValues':{':v':{'N':'%d'},':one':{'N':'1'}}}}`
	err := w.do(n, "TransactWriteItems", nil, `{'TransactItems':[`+add+`,`+add+`]}`, from, -amount, to, amount)
	if _, answered := errors.AsType[*apiError](err); err == nil {
		w.transfers.Add(1)
	} else if !answered || is(err, "InternalServerError") {
		w.inDoubt.Add(1)
	}
	return err
}

func (w *bank) audit(n *simulation.Node) error {
	gets := make([]string, accounts)
	for i := range gets {
		gets[i] = fmt.Sprintf(`{'Get':{`+bankAccount+`}}`, i)
	}
	var out struct {
		Responses []struct{ Item struct{ V, C number } }
	}
	acknowledged := w.transfers.Load()
	if err := w.do(n, "TransactGetItems", &out, `{'TransactItems':[`+strings.Join(gets, ",")+`]}`); err != nil {
		return err
	}
	total, counted := 0, int64(0)
	for _, r := range out.Responses {
		total, counted = total+r.Item.V.value(), counted+int64(r.Item.C.value())
	}
	if counted < 2*acknowledged {
		w.cluster.T.Errorf("%d transfers had been acknowledged, but the accounts count %d halves", acknowledged, counted)
	}
	w.applied.Store(counted / 2)
	if w.audits.Add(1); total != 0 {
		w.cluster.T.Errorf("the balances add up to %d: %+v", total, out.Responses)
	}
	return nil
}

func (w *bank) scan(n *simulation.Node, parameter string) (items []string, err error) {
	var out struct{ Items []json.RawMessage }
	err = w.do(n, "Scan", &out, `{'TableName':'bank',`+parameter+`}`)
	for _, it := range out.Items {
		items = append(items, string(it))
	}
	slices.Sort(items)
	return items, err
}

func (w *bank) Check(c *simulation.Cluster) {
	n := c.Nodes()[0]
	c.Note("%d transfers and %d audits succeeded", w.transfers.Load(), w.audits.Load())
	// A new transaction on every account shows that no intent is stuck.
	for i := 0; i < accounts; i += 2 {
		c.Must(w.transfer(n, i, i+1, 1))
	}
	c.Must(w.audit(n))
	if most := w.transfers.Load() + w.inDoubt.Load(); w.applied.Load() > most {
		c.T.Errorf("%d transfers were applied, but all except %d had been refused", w.applied.Load(), most)
	}
	w.addIndex(n)
	table, err := w.scan(n, `'ConsistentRead':true`)
	c.Must(err)
	for _, name := range []string{"counts", "balances"} {
		c.Await("the index of "+name+" to equal its table", func() bool {
			time.Sleep(time.Second)
			index, err := w.scan(n, `'IndexName':'`+name+`'`)
			return err == nil && slices.Equal(index, table)
		})
	}
	c.Await("the stream to rebuild its table", func() bool {
		time.Sleep(time.Second)
		records, err := w.records(n, "bank")
		c.Must(err)
		rebuilt := map[string]string{}
		for _, r := range records {
			key := string(r.Dynamodb.Keys)
			if rebuilt[key] != string(r.Dynamodb.OldImage) {
				c.T.Fatalf("a record of %s follows %s, but its old image is %s", key, rebuilt[key], r.Dynamodb.OldImage)
			}
			rebuilt[key] = string(r.Dynamodb.NewImage)
		}
		return slices.Equal(slices.Sorted(maps.Values(rebuilt)), table)
	})
}
