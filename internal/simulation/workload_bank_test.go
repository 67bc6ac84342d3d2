package simulation_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	accounts   = 8
	accountKey = `'TableName':%q,'Key':{'p':{'S':'%d'},'s':{'S':'main'}}`
)

// bank moves money, in transactions, between accounts whose balances add up to zero, and each of
// which counts its transfers. Its table has a stream, a local index by that count, and a global
// one by balance that is added during the storm.
type bank struct {
	*storm
	indexed   bool
	transfers history[request]
	audits    history[audit]
}

type audit struct {
	request
	balance, halves int64
}

func (w *bank) setUp() []client {
	w.defineItems("CreateTable", `{'TableName':'bank',`+onDemand+`,`+withStream+`,
		'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}],
		'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'S'},{'AttributeName':'C','AttributeType':'N'}],
		'LocalSecondaryIndexes':[{'IndexName':'counts',`+projectAll+`,
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'C','KeyType':'RANGE'}]}]}`)
	transfer := client{think: 2500 * time.Millisecond, step: func(n *simulation.Node, rng *rand.Rand) {
		order := rng.Perm(accounts)
		_ = w.transfer(n, order[0], order[1], 1+rng.IntN(100))
	}}
	auditor := client{think: 3 * time.Second, step: func(n *simulation.Node, _ *rand.Rand) { _ = w.auditLive(n) }}
	indexer := client{think: stormLength / 2, step: func(n *simulation.Node, _ *rand.Rand) { _ = w.addIndex(n) }}
	return []client{transfer, transfer, auditor, indexer}
}

func (w *bank) addIndex(n *simulation.Node) error {
	if w.indexed {
		return nil
	}
	r := w.dynamo(n, ddl, tablesAPI+"UpdateTable", nil, `{'TableName':'bank',
		'AttributeDefinitions':[{'AttributeName':'V','AttributeType':'N'},{'AttributeName':'C','AttributeType':'N'},
			{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'S'}],
		'GlobalSecondaryIndexUpdates':[{'Create':{'IndexName':'balances',`+projectAll+`,'KeySchema':[
			{'AttributeName':'V','KeyType':'HASH'},{'AttributeName':'s','KeyType':'HASH'},
			{'AttributeName':'C','KeyType':'RANGE'},{'AttributeName':'p','KeyType':'RANGE'}]}}]}`)
	// An earlier attempt may have been applied unconfirmed.
	w.indexed = r.err == nil || fault.Is(r.err, fault.Validation)
	return r.err
}

func (w *bank) transfer(n *simulation.Node, from, to, amount int) error {
	const add = `{'Update':{` + accountKey + `,'UpdateExpression':'ADD V :v, C :one','ExpressionAttributeValues':{':v':{'N':'%d'},':one':{'N':'1'}}}}`
	r := w.dynamo(n, compound, tablesAPI+"TransactWriteItems", nil, `{'TransactItems':[`+add+`,`+add+`]}`, "bank", from, -amount, "bank", to, amount)
	w.transfers.add(r)
	return r.err
}

func (w *bank) audit(n *simulation.Node, table string) (a audit) {
	gets := make([]string, accounts)
	for i := range gets {
		gets[i] = fmt.Sprintf(`{'Get':{`+accountKey+`}}`, table, i)
	}
	var out struct {
		Responses []struct{ Item struct{ V, C number } }
	}
	a.request = w.dynamo(n, compound, tablesAPI+"TransactGetItems", &out, `{'TransactItems':[`+strings.Join(gets, ",")+`]}`)
	for _, r := range out.Responses {
		a.balance += r.Item.V.value()
		a.halves += r.Item.C.value()
	}
	return a
}

func (w *bank) auditLive(n *simulation.Node) error {
	a := w.audit(n, "bank")
	if a.err == nil {
		w.audits.add(a)
	}
	return a.err
}

func (w *bank) lag() error {
	n := w.Nodes()[0]
	// An audit meets no intent, so none is stuck.
	if err := cmp.Or(w.addIndex(n), w.auditLive(n)); err != nil {
		return err
	}
	return w.followersLag("bank", "balances", "counts")
}

func (w *bank) observe() { w.finally("an audit", w.auditLive) }

func (w *bank) backedUp() schema.QualifiedName {
	return schema.QualifiedName{Keyspace: catalog.Keyspace, Name: "bank"}
}

func (w *bank) observeRestored(table string, taken request) {
	var a audit
	w.finally("an audit of "+table, func(n *simulation.Node) error {
		a = w.audit(n, table)
		return a.err
	})
	a.request = taken
	w.audits.add(a)
}

func (w *bank) check() {
	transfers := w.transfers.all()
	for _, a := range w.audits.all() {
		if least, most := tally(transfers, a.request, acknowledged); a.balance != 0 || a.halves%2 != 0 || a.halves < 2*least || a.halves > 2*most {
			w.T.Errorf("the balances add up to %d, and count %d halves of between %d and %d transfers, in\n%v", a.balance, a.halves, least, most, a.request)
			return
		}
	}
}
