package insight

import (
	"context"
	"fmt"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/storage"
)

// The verbs by which nodes ask each other. Requests are empty and replies are JSON.
const (
	verbLoad   = transport.Bulk + 48
	verbTables = transport.Bulk + 49
)

// surveyTimeout is how long a node has to answer before it is left out.
const surveyTimeout = 3 * time.Second

// A Survey gathers what every node has seen.
type Survey struct {
	cluster *cluster.Cluster
	tracker *Tracker
	store   *storage.Store
}

// NewSurvey has this node answer other nodes' surveys. Call it before the cluster starts.
func NewSurvey(c *cluster.Cluster, tracker *Tracker, store *storage.Store) *Survey {
	s := &Survey{cluster: c, tracker: tracker, store: store}
	c.Transport().Handle(verbLoad, answer(tracker.Load))
	c.Transport().Handle(verbTables, answer(s.tablesForPeer))
	return s
}

// Load returns the cluster's load, and the addresses of the nodes that did not answer.
func (s *Survey) Load(ctx context.Context) (load Load, unreachable []string) {
	loads, unreachable := ask(ctx, s.cluster, verbLoad, s.tracker.Load)
	return MergeLoads(loads...), unreachable
}

// Tables returns each node's report on each table, and the nodes that did not answer.
func (s *Survey) Tables(ctx context.Context) (reports []TableReport, unreachable []string) {
	nodes, unreachable := ask(ctx, s.cluster, verbTables, s.localTables)
	for _, tables := range nodes {
		reports = append(reports, tables...)
	}
	return reports, unreachable
}

func answer[T any](local func() T) transport.Handler {
	return func(ctx context.Context, _ transport.Request, reply []byte) ([]byte, error) {
		inline.Leave(ctx)
		encoded, err := json.Marshal(local())
		return append(reply, encoded...), err
	}
}

// ask puts one question to all nodes at once.
func ask[T any](ctx context.Context, c *cluster.Cluster, verb transport.Verb, local func() T) (answers []T, unreachable []string) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	nodes := c.State().Nodes
	replies, errs := make([]T, len(nodes)), make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, n := range nodes {
		if n.ID == c.Self() {
			continue
		}
		calls.Go(func() {
			var reply []byte
			if reply, errs[i] = c.Transport().Call(ctx, transport.Message{To: n.ID, Verb: verb}); errs[i] == nil {
				errs[i] = json.Unmarshal(reply, &replies[i])
			}
		})
	}
	// This node answers on the request's goroutine, where a panic is caught.
	for i, n := range nodes {
		if n.ID == c.Self() {
			replies[i] = local()
		}
	}
	calls.Wait()
	unreachable = []string{}
	for i, n := range nodes {
		if errs[i] == nil {
			answers = append(answers, replies[i])
		} else {
			unreachable = append(unreachable, fmt.Sprint(n))
		}
	}
	return answers, unreachable
}
