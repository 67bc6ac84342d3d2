package simulation_test

import (
	"cmp"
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

type itemState struct {
	value int64
	// lateDeletes counts those of unknown outcome that have taken effect.
	lateDeletes int
}

// An itemStep is a swap. If it is a delete of unknown outcome, turn numbers it among those, from 1.
type itemStep struct {
	swap
	turn int
}

var itemModel = porcupine.Model{
	Init: func() any { return itemState{} },
	Step: func(state, input, _ any) (bool, any) {
		was, s := state.(itemState), input.(itemStep)
		switch {
		case s.read:
			return s.saw == was.value, was
		case s.turn > 0:
			return s.turn == was.lateDeletes+1, itemState{0, s.turn}
		}
		return s.err != nil || s.saw == was.value, itemState{s.left, was.lateDeletes}
	},
}

// check keeps the search small. A write of unknown outcome may take effect at any time, or never.
// But a put did so before it was first seen, if it matters at all; and deletes are alike, so they can go in order.
func (w *item) check() {
	swaps := slices.SortedFunc(slices.Values(w.swaps.all()), func(a, b swap) int { return cmp.Compare(a.call, b.call) })
	firstSeen := map[int64]time.Duration{}
	for _, s := range swaps {
		if at, seen := firstSeen[s.saw]; s.err == nil && (!seen || s.ret < at) {
			firstSeen[s.saw] = s.ret
		}
	}
	var operations []porcupine.Operation
	var lateDeletes int
	for _, s := range swaps {
		step, ended := itemStep{swap: s}, s.ret
		switch at, seen := firstSeen[s.left]; {
		case s.err == nil:
		case s.left == 0:
			lateDeletes++
			step.turn = lateDeletes
			ended = math.MaxInt64
		case seen:
			ended = max(at, s.call+1)
		default:
			continue
		}
		operations = append(operations, porcupine.Operation{Input: step, Call: int64(s.call), Return: int64(ended)})
	}
	if !porcupine.CheckOperations(itemModel, operations) {
		w.T.Errorf("the item is not linearizable:%s", tell(swaps))
	}
}
