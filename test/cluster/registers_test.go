package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const registerCount = 2

// registerAPI is compare-and-set in one of the APIs. A register that was never written is 0.
type registerAPI interface {
	create(c *client) error
	read(c *client, key int64) (int64, error)
	// swap returns the value that it found instead, if it did not apply.
	swap(c *client, key, expected, value int64) (applied bool, found int64, err error)
}

// An access reads a register, or tries to replace the value that it expects with one never used before.
type access struct {
	via             string
	call, ret       time.Time
	expected, value int64 // both 0 in a read
	applied         bool
	found           int64
	err             error
}

func (a access) String() string {
	what := "read"
	if a.value != 0 {
		what = fmt.Sprintf("swap %d for %d", a.expected, a.value)
	}
	result := fmt.Sprint("found ", a.found)
	if a.err != nil {
		result = fmt.Sprintf("%s: %v", outcomeOf(a.err), a.err)
	} else if a.applied {
		result = "applied"
	}
	return fmt.Sprintf("%s to %s through %s: %s: %s", clock(a.call), clock(a.ret), a.via, what, result)
}

// registers checks that conditional writes and consistent reads are linearizable.
type registers struct {
	t *testing.T
	registerAPI

	mu                sync.Mutex
	initial, lastSeen [registerCount]int64
	history           [registerCount][]access
}

func newRegisters(t *testing.T, api registerAPI) *registers {
	return &registers{t: t, registerAPI: api}
}

func (w *registers) step(c *client, rng *rand.Rand) error {
	return w.access(c, rng.Int64N(registerCount), rng.IntN(2) == 0).err
}

func (w *registers) access(c *client, key int64, write bool) access {
	a := access{via: c.name, call: time.Now()}
	if write {
		w.mu.Lock()
		a.expected = w.lastSeen[key]
		w.mu.Unlock()
		a.value = lastKey.Add(1)
		a.applied, a.found, a.err = w.swap(c, key, a.expected, a.value)
	} else {
		a.found, a.err = w.read(c, key)
	}
	a.ret = time.Now()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.history[key] = append(w.history[key], a)
	if a.applied {
		w.lastSeen[key] = a.value
	} else if a.err == nil {
		w.lastSeen[key] = a.found
	}
	return a
}

// check ends each history with a swap that applies. No swap that is still under way can apply
// after that one, so the next history starts from a known value.
func (w *registers) check(c *client) error {
	for key := range int64(registerCount) {
		last := w.access(c, key, true)
		if last.err == nil && !last.applied {
			last = w.access(c, key, true)
		}
		if err := checkRegister(w.initial[key], w.history[key]); err != nil && last.err == nil {
			w.t.Errorf("%T %d, which began as %d: %v\n%s", w.registerAPI, key, w.initial[key], err, lines(w.history[key]))
		}
		if !last.applied {
			return errors.New(last.String())
		}
		w.initial[key] = last.value
		w.history[key] = nil
	}
	return nil
}

// nextRound has nothing to do, since check starts new histories.
func (w *registers) nextRound() {}

func lines[T any](events []T) string {
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintln(&text, event)
	}
	return text.String()
}

var errNotLinearizable = errors.New("the history is not linearizable")

// checkRegister takes a swap of unknown outcome to have applied if its value was found. Otherwise it
// made no difference, because a swap expects only a value that has been found or acknowledged.
func checkRegister(initial int64, history []access) error {
	found := map[int64]bool{}
	for _, a := range history {
		if a.err == nil && !a.applied {
			found[a.found] = true
		}
	}
	var operations []porcupine.Operation
	for _, a := range history {
		call, ret := int64(a.call.Sub(history[0].call)), int64(a.ret.Sub(history[0].call))
		if result := outcomeOf(a.err); result != succeeded {
			if a.value == 0 || !found[a.value] {
				continue
			}
			if result.appliedNothing() {
				return fmt.Errorf("a write was applied in spite of its error: %v", a)
			}
			a.applied = true
			// One that the node gave up on is decided by the next to succeed. Any other may apply later.
			if result != timedOut {
				ret = math.MaxInt64
			}
		}
		operations = append(operations, porcupine.Operation{Input: a, Call: call, Return: ret})
	}
	model := porcupine.Model{Init: func() any { return initial }, Step: stepRegister}
	switch porcupine.CheckOperationsTimeout(model, operations, patience) {
	case porcupine.Illegal:
		return errNotLinearizable
	case porcupine.Unknown:
		return errors.New("the history took too long to check")
	}
	return nil
}

func stepRegister(state, input, _ any) (legal bool, next any) {
	a := input.(access)
	if a.applied {
		return state == a.expected, a.value
	}
	shouldHaveApplied := a.value != 0 && state == a.expected
	return state == a.found && !shouldHaveApplied, state
}

// nullIfZero is for conditions on a cell that may never have been written.
func nullIfZero(n int64) *int64 {
	if n == 0 {
		return nil
	}
	return &n
}

// readRow leaves the destinations as they are if there is no row.
func readRow(query *gocql.Query, destinations ...any) error {
	if err := query.Idempotent(true).Scan(destinations...); !errors.Is(err, gocql.ErrNotFound) {
		return err
	}
	return nil
}

// conditional runs a statement with a condition on the bigint column v.
func conditional(query *gocql.Query) (applied bool, found int64, err error) {
	row := map[string]any{}
	applied, err = query.MapScanCAS(row)
	found, _ = row["v"].(int64)
	return applied, found, err
}

type cqlRegisters struct{}

func (cqlRegisters) create(c *client) error {
	return c.cql.Query(`CREATE TABLE IF NOT EXISTS ks.registers (k bigint PRIMARY KEY, v bigint)`).Exec()
}

func (cqlRegisters) read(c *client, key int64) (value int64, err error) {
	err = readRow(c.cql.Query(`SELECT v FROM ks.registers WHERE k = ?`, key).Consistency(gocql.Serial), &value)
	return value, err
}

func (cqlRegisters) swap(c *client, key, expected, value int64) (bool, int64, error) {
	return conditional(c.cql.Query(`UPDATE ks.registers SET v = ? WHERE k = ? IF v = ?`, value, key, nullIfZero(expected)))
}

type dynamoRegisters struct{}

func (dynamoRegisters) create(c *client) error { return c.createTable(itemTable("registers")) }

func (dynamoRegisters) read(c *client, key int64) (int64, error) {
	out, err := c.dynamo.GetItem(context.Background(), &dynamodb.GetItemInput{TableName: new("registers"), Key: itemKey(key), ConsistentRead: new(true)})
	if err != nil {
		return 0, err
	}
	return numberIn(out.Item, "v"), nil
}

func (dynamoRegisters) swap(c *client, key, expected, value int64) (bool, int64, error) {
	put := &dynamodb.PutItemInput{
		TableName:                           new("registers"),
		Item:                                item{"k": number(key), "v": number(value)},
		ConditionExpression:                 new("attribute_not_exists(v)"),
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	}
	if expected != 0 {
		put.ConditionExpression = new("v = :expected")
		put.ExpressionAttributeValues = item{":expected": number(expected)}
	}
	_, err := c.dynamo.PutItem(context.Background(), put)
	if failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		return false, numberIn(failed.Item, "v"), nil
	}
	return err == nil, 0, err
}
