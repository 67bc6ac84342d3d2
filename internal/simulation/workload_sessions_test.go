package simulation_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

// sessions checks that DynamoDB items expire, but not early. Each is written once, so that no later
// write mends what its global index or its stream has missed.
type sessions struct {
	*storm
	items     []mortal
	sightings []sighting
}

func (w *sessions) setUp() []client {
	w.defineItems("CreateTable", `{'TableName':'sessions',`+onDemand+`,`+withStream+`,'KeySchema':[{'AttributeName':'K','KeyType':'HASH'}],
		'AttributeDefinitions':[{'AttributeName':'K','AttributeType':'N'},{'AttributeName':'Expires','AttributeType':'N'}],
		'GlobalSecondaryIndexes':[{'IndexName':'expiries','KeySchema':[{'AttributeName':'Expires','KeyType':'HASH'}],`+projectAll+`}]}`)
	w.defineItems("UpdateTimeToLive", `{'TableName':'sessions','TimeToLiveSpecification':{'Enabled':true,'AttributeName':'Expires'}}`)
	return []client{{step: w.step, think: time.Second}}
}

func (w *sessions) step(n *simulation.Node, rng *rand.Rand) {
	if len(w.items) == 0 || oneIn(rng, 2) {
		life := oneOf(rng, shortLife, longLife)
		r := w.dynamo(n, compound, tablesAPI+"PutItem", nil, `{'TableName':'sessions','Item':{'K':{'N':'%d'},'Expires':{'N':'%d'}}}`,
			len(w.items), time.Now().Add(life).Unix())
		w.items = append(w.items, mortal{r, life})
		return
	}
	k := rng.IntN(len(w.items))
	var out struct{ Item json.RawMessage }
	if r := w.dynamo(n, simple, tablesAPI+"GetItem", &out, `{'TableName':'sessions','Key':{'K':{'N':'%d'}},'ConsistentRead':true}`, k); r.err == nil {
		w.sightings = append(w.sightings, sighting{r, k, out.Item != nil})
	}
}

// present returns the keys of the table's items.
func (w *sessions) present(n *simulation.Node) (map[int]bool, request) {
	var out struct{ Items []struct{ K number } }
	r := w.dynamo(n, bulk, tablesAPI+"Scan", &out, `{'TableName':'sessions','ConsistentRead':true}`)
	keys := map[int]bool{}
	for _, item := range out.Items {
		keys[int(item.K.value())] = true
	}
	return keys, r
}

func (w *sessions) lag() error {
	keys, r := w.present(w.Nodes()[0])
	if r.err != nil {
		return r.err
	}
	for k := range keys {
		if w.items[k].life == shortLife {
			return fmt.Errorf("session %d has not expired, after\n%v", k, w.items[k].write)
		}
	}
	return w.followersLag("sessions", "expiries", "")
}

func (w *sessions) observe() {
	w.finally("a scan of the sessions", func(n *simulation.Node) error {
		keys, r := w.present(n)
		if r.err != nil {
			return r.err
		}
		for k := range w.items {
			w.sightings = append(w.sightings, sighting{r, k, keys[k]})
		}
		return nil
	})
}

func (w *sessions) check() {
	for _, s := range w.sightings {
		m := w.items[s.k]
		// The time of expiry is in whole seconds.
		due := m.write.call + m.life - w.clockSlack() - time.Second
		if s.found && m.write.refused() || !s.found && m.write.err == nil && s.ret < due {
			w.T.Errorf("a session that lasts %v is there: %t, in\n%v\nafter\n%v", m.life, s.found, s.request, m.write)
			return
		}
	}
}
