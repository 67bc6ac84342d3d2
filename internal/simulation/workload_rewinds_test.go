package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/testcontrol"
)

const savedItems = 8

var rewoundScope = testcontrol.Scope{Namespace: "worker"}

// rewinds writes to a namespace, and restores its saved state. Whatever happens to a node between staging and
// the change of metadata, the saved items must be there, with nothing from before a restore and all from after.
type rewinds struct {
	*storm
	puts     []insertion // the first savedItems are in the saved state
	restores []request
	readings [][]string
}

func (w *rewinds) setUp() []client {
	n := w.Nodes()[0]
	w.defineItems("CreateTable", `{'TableName':'rewound',`+onDemand+`,`+withStream+`,'KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],
		'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'N'}],
		'GlobalSecondaryIndexes':[{'IndexName':'again','KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],`+projectAll+`}]}`)
	// Half of the saved items reach the namespace as it begins.
	for len(w.puts) < savedItems/2 {
		w.puts = append(w.puts, insertion{request: w.dynamo(n, simple, tablesAPI+"PutItem", nil, `{'TableName':'rewound','Item':%s}`, numbered(len(w.puts)))})
	}
	for len(w.puts) < savedItems {
		w.put(n, nil)
	}
	w.Must(n.Do(func(ctx context.Context) error { return w.doorsOf(n).isolation.Save(ctx, "", rewoundScope) }))
	return []client{{step: w.put, think: 2 * time.Second}, {step: w.restore, think: 12 * time.Second}}
}

func numbered(p int) string { return fmt.Sprintf(`{"p":{"N":"%d"}}`, p) }

func (w *rewinds) storageAt(n *simulation.Node) row.TableID {
	if t := catalog.TableIn(n.Cluster.State().Schema, schema.NamespaceKeyspace(rewoundScope.Namespace), "rewound"); t != nil {
		return t.ID
	}
	return row.TableID{}
}

func (w *rewinds) put(n *simulation.Node, _ *rand.Rand) {
	storage := w.storageAt(n)
	r := w.dynamoAs(rewoundScope.Namespace, n, simple, tablesAPI+"PutItem", nil, `{'TableName':'rewound','Item':%s}`, numbered(len(w.puts)))
	w.puts = append(w.puts, insertion{r, storage})
}

func (w *rewinds) restore(n *simulation.Node, _ *rand.Rand) {
	refused := false // as it is for good once the ring has changed
	r := w.do(n, request{class: compound, what: "restore"}, func(ctx context.Context) error {
		err := w.doorsOf(n).isolation.Restore(ctx, "", rewoundScope)
		if refused = testcontrol.IsRefusal(err); refused {
			return nil
		}
		return err
	})
	if !refused {
		w.restores = append(w.restores, r)
	}
}

func (w *rewinds) observe() {
	w.finally("a scan of the restored table", func(n *simulation.Node) error {
		items, r := w.scanItemsAs(rewoundScope.Namespace, n, "rewound", "", true)
		if r.err == nil {
			w.readings = append(w.readings, items)
		}
		return r.err
	})
}

func (w *rewinds) check() {
	final := w.storageAt(w.Nodes()[0])
	for p, put := range w.puts {
		saved := p < savedItems
		undone := !saved && slices.ContainsFunc(w.restores, func(r request) bool { return r.err == nil && r.call > put.ret })
		for _, items := range w.readings {
			found := slices.Contains(items, numbered(p))
			if found && (undone || put.refused()) || !found && (saved || put.storage == final && put.err == nil) {
				w.T.Errorf("an item of the restored table is there: %t, after\n%v\nand%s", found, put.request, tell(w.restores))
				return
			}
		}
	}
	entries, r := w.scanItemsAs(rewoundScope.Namespace, w.Nodes()[0], "rewound", "again", false)
	for p := range savedItems {
		if r.err == nil && !slices.Contains(entries, numbered(p)) {
			w.T.Errorf("the restored index has only %v, after%s", entries, tell(w.restores))
			return
		}
	}
}
