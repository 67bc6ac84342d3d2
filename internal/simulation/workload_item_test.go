package simulation_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/anillodb/anillo/internal/simulation"
)

// item checks that writes, deletes and consistent reads of a DynamoDB item are linearizable.
type item struct {
	*storm
	lastValue atomic.Int64
	swaps     history[swap]
}

// A swap saw one value, unless it failed, and left another, unless it is a read.
type swap struct {
	request
	read      bool
	saw, left int64
}

func (s swap) String() string { return fmt.Sprintf("%v: saw %d", s.request, s.saw) }

func (w *item) setUp() []client {
	w.defineItems("CreateTable", `{'TableName':'item',`+onDemand+`,
		'KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'}]}`)
	step := func(n *simulation.Node, rng *rand.Rand) {
		_ = w.access(n, oneOf(rng, "DeleteItem", "PutItem", "PutItem", "GetItem", "GetItem", "GetItem"))
	}
	return slices.Repeat([]client{{step: step, think: time.Second}}, 2)
}

func (w *item) access(n *simulation.Node, operation string) error {
	var s swap
	body := `'Key':{'p':{'S':'r'}},'ReturnValues':'ALL_OLD'`
	switch operation {
	case "PutItem":
		s.left = w.lastValue.Add(1)
		body = fmt.Sprintf(`'Item':{'p':{'S':'r'},'V':{'N':'%d'}},'ReturnValues':'ALL_OLD'`, s.left)
	case "GetItem":
		s.read = true
		body = `'Key':{'p':{'S':'r'}},'ConsistentRead':true`
	}
	var out struct{ Item, Attributes struct{ V number } }
	s.request = w.dynamo(n, simple, tablesAPI+operation, &out, `{'TableName':'item',`+body+`}`)
	s.saw = out.Item.V.value() + out.Attributes.V.value()
	if s.err == nil || !s.read && !s.refused() {
		w.swaps.add(s)
	}
	return s.err
}

func (w *item) observe() {
	w.finally("a read of the item", func(n *simulation.Node) error { return w.access(n, "GetItem") })
}

var itemModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		s := input.(swap)
		if s.read {
			s.left = state.(int64)
		}
		return s.err != nil || s.saw == state, s.left
	},
}

func (w *item) check() {
	swaps := w.swaps.all()
	var operations []porcupine.Operation
	for _, s := range swaps {
		op := porcupine.Operation{Input: s, Call: int64(s.call), Return: int64(s.ret)}
		if s.err != nil {
			// It may take effect at any time, or never. One that nothing saw is left out, which keeps the search small.
			op.Return = math.MaxInt64
			if !slices.ContainsFunc(swaps, func(other swap) bool { return other.err == nil && other.saw == s.left && other.ret > s.call }) {
				continue
			}
		}
		operations = append(operations, op)
	}
	if !porcupine.CheckOperations(itemModel, operations) {
		w.T.Errorf("the item is not linearizable:%s", tell(swaps))
	}
}
