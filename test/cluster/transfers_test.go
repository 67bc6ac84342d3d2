package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const accountCount = 8

type balances [accountCount]int64

// A transfer is one transaction, which moves an amount and puts a receipt in another table.
type transfer struct {
	at       time.Time
	receipt  int64
	from, to int
	amount   int64
	err      error
}

func (tr transfer) String() string {
	return fmt.Sprintf("%s: receipt %d, for %d from %d to %d: %v", clock(tr.at), tr.receipt, tr.amount, tr.from, tr.to, tr.err)
}

// transfers checks that DynamoDB transactions are atomic and isolated. Each round has new accounts,
// which start at 0 and may be overdrawn.
type transfers struct {
	t     *testing.T
	round int64

	mu      sync.Mutex
	history []transfer
}

func newTransfers(t *testing.T) *transfers { return &transfers{t: t} }

func (w *transfers) create(c *client) error {
	receipts := itemTable("receipts")
	receipts.KeySchema = append(receipts.KeySchema, types.KeySchemaElement{AttributeName: new("receipt"), KeyType: types.KeyTypeRange})
	receipts.AttributeDefinitions = append(receipts.AttributeDefinitions, numericAttribute("receipt"))
	if err := c.createTable(receipts); err != nil {
		return err
	}
	return c.createTable(itemTable("accounts"))
}

func (w *transfers) account(i int) item { return itemKey(w.round*accountCount + int64(i)) }

func (w *transfers) step(c *client, rng *rand.Rand) (err error) {
	if rng.IntN(2) == 0 {
		_, err = w.audit(c)
	} else {
		err = w.transfer(c, rng)
	}
	if isConflict(err) {
		return nil
	}
	return err
}

func (w *transfers) transfer(c *client, rng *rand.Rand) error {
	accounts := rng.Perm(accountCount)
	tr := transfer{at: time.Now(), receipt: lastKey.Add(1), from: accounts[0], to: accounts[1], amount: 1 + rng.Int64N(1e6)}
	add := func(account int, amount int64) types.TransactWriteItem {
		return types.TransactWriteItem{Update: &types.Update{
			TableName:                 new("accounts"),
			Key:                       w.account(account),
			UpdateExpression:          new("ADD balance :amount"),
			ExpressionAttributeValues: item{":amount": number(amount)},
		}}
	}
	receipt := &types.Put{TableName: new("receipts"), Item: item{"k": number(w.round), "receipt": number(tr.receipt)}}
	_, tr.err = c.dynamo.TransactWriteItems(context.Background(), &dynamodb.TransactWriteItemsInput{
		TransactItems: []types.TransactWriteItem{add(tr.from, -tr.amount), add(tr.to, tr.amount), {Put: receipt}},
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, tr)
	return tr.err
}

// audit reads all accounts in one transaction.
func (w *transfers) audit(c *client) (found balances, err error) {
	var in dynamodb.TransactGetItemsInput
	for i := range accountCount {
		in.TransactItems = append(in.TransactItems, types.TransactGetItem{Get: &types.Get{TableName: new("accounts"), Key: w.account(i)}})
	}
	out, err := c.dynamo.TransactGetItems(context.Background(), &in)
	if err != nil {
		return found, err
	}
	var sum int64
	for i, response := range out.Responses {
		found[i] = numberIn(response.Item, "balance")
		sum += found[i]
	}
	if sum != 0 {
		w.t.Errorf("%s: the balances %v, read through %s, add up to %d", clock(time.Now()), found, c.name, sum)
	}
	return found, nil
}

func (w *transfers) receipts(c *client) (map[int64]bool, error) {
	found := map[int64]bool{}
	pages := dynamodb.NewQueryPaginator(c.dynamo, &dynamodb.QueryInput{
		TableName:                 new("receipts"),
		KeyConditionExpression:    new("k = :round"),
		ExpressionAttributeValues: item{":round": number(w.round)},
		ConsistentRead:            new(true),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(context.Background())
		if err != nil {
			return nil, err
		}
		for _, it := range page.Items {
			found[numberIn(it, "receipt")] = true
		}
	}
	return found, nil
}

func (w *transfers) check(c *client) error {
	found, err := w.audit(c)
	if err != nil {
		return err
	}
	receipts, err := w.receipts(c)
	if err != nil {
		return err
	}
	want, err := replayTransfers(w.history, receipts)
	if err != nil {
		w.t.Errorf("through %s: %v", c.name, err)
	} else if found != want {
		// One of unknown outcome may have committed between the two reads.
		return fmt.Errorf("the balances are %v, but by the receipts %v", found, want)
	}
	return nil
}

func (w *transfers) nextRound() {
	w.round++
	w.history = nil
}

// replayTransfers returns the balances that the transfers with receipts lead to.
func replayTransfers(history []transfer, receipts map[int64]bool) (sums balances, err error) {
	for _, tr := range history {
		switch committed := receipts[tr.receipt]; {
		case !committed && tr.err == nil:
			return sums, fmt.Errorf("a transfer is lost: %v", tr)
		case committed && outcomeOf(tr.err).appliedNothing():
			return sums, fmt.Errorf("a transfer was applied in spite of its error: %v", tr)
		case committed:
			sums[tr.from] -= tr.amount
			sums[tr.to] += tr.amount
		}
	}
	return sums, nil
}
