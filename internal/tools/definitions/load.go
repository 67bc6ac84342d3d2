package definitions

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// batchItems is BatchWriteItem's limit.
	batchItems = 25
	// parallelBatches lets a durable node sync many at once.
	parallelBatches = 8
)

var whileBusy = wait.Backoff{Attempts: 10, Delay: 10 * time.Millisecond}

// A Loader creates tables and puts their items.
type Loader struct {
	// Call runs an operation of the DynamoDB API. A refusal has the method ErrorCode.
	Call func(ctx context.Context, operation string, request []byte) ([]byte, error)
	// Resumed passes over the tables that an earlier, unfinished load created.
	Resumed bool
	// GoOn decides whether to go on after a table or an item has failed. It is called concurrently.
	GoOn func(error) bool
}

// Load creates a table with its settings, and then puts its items. It reports whether the table is there.
func (l *Loader) Load(ctx context.Context, t *Table) (created bool, err error) {
	_, err = l.call(ctx, "CreateTable", t.Request)
	existed := l.Resumed && errorCode(err) == "ResourceInUseException"
	if err != nil && !existed {
		return false, l.failed(ctx, t.Errorf("creating the table %s: %w", t.Name, err))
	}
	if err := l.configure(ctx, t, existed); err != nil {
		return true, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBatches)
	for batch := range slices.Chunk(t.DistinctItems(), batchItems) {
		group.Go(func() error { return l.putBatch(ctx, t.Name, batch) })
	}
	return true, group.Wait()
}

// failed returns nil if the load is to go on.
func (l *Loader) failed(ctx context.Context, err error) error {
	if ctx.Err() == nil && l.GoOn(err) {
		return nil
	}
	return err
}

type request map[string]any

// configure sets what CreateTable has no members for.
func (l *Loader) configure(ctx context.Context, t *Table, existed bool) (err error) {
	if t.TTL != "" && (!existed || !l.expires(ctx, t)) {
		err = l.update(ctx, t, "UpdateTimeToLive", "TimeToLiveSpecification", request{"Enabled": true, "AttributeName": t.TTL})
	}
	if t.ContributorInsights && err == nil {
		err = l.update(ctx, t, "UpdateContributorInsights", "ContributorInsightsAction", "ENABLE")
	}
	return err
}

// EnableRecovery turns point-in-time recovery on, if the table asks for it. Load does not, since it may have to wait for a backup.
func (l *Loader) EnableRecovery(ctx context.Context, t *Table) error {
	if !t.PointInTimeRecovery {
		return nil
	}
	return l.update(ctx, t, "UpdateContinuousBackups", "PointInTimeRecoverySpecification", request{"PointInTimeRecoveryEnabled": true})
}

func (l *Loader) update(ctx context.Context, t *Table, operation, member string, value any) error {
	if _, err := l.call(ctx, operation, request{"TableName": t.Name, member: value}); err != nil {
		return l.failed(ctx, t.Errorf("%s of the table %s: %w", operation, t.Name, err))
	}
	return nil
}

// expires reports whether a table has its time to live already, since DynamoDB refuses to set it twice.
func (l *Loader) expires(ctx context.Context, t *Table) bool {
	var described struct {
		TimeToLiveDescription struct{ AttributeName string }
	}
	reply, err := l.call(ctx, "DescribeTimeToLive", request{"TableName": t.Name})
	return err == nil && json.Unmarshal(reply, &described) == nil && described.TimeToLiveDescription.AttributeName == t.TTL
}

// DistinctItems returns the items that the table ends up with: of those with one key, the last.
func (t *Table) DistinctItems() (distinct []Item) {
	places := make(map[string]int, len(t.Items))
	for _, it := range t.Items {
		key := string(it.Value.Only(t.Keys).AppendJSON(nil))
		if i, ok := places[key]; ok {
			distinct[i] = it
			continue
		}
		places[key] = len(distinct)
		distinct = append(distinct, it)
	}
	return distinct
}

// putBatch puts the items one by one unless the batch succeeds whole, so that an error names its item.
func (l *Loader) putBatch(ctx context.Context, table string, batch []Item) error {
	writes := make([]struct{ PutRequest struct{ Item item.Item } }, len(batch))
	for i, it := range batch {
		writes[i].PutRequest.Item = it.Value
	}
	var outcome struct{ UnprocessedItems map[string]any }
	reply, err := l.call(ctx, "BatchWriteItem", request{"RequestItems": request{table: writes}})
	if err == nil && json.Unmarshal(reply, &outcome) == nil && len(outcome.UnprocessedItems) == 0 {
		return nil
	}
	for _, it := range batch {
		if _, err := l.call(ctx, "PutItem", request{"TableName": table, "Item": it.Value}); err != nil {
			if err := l.failed(ctx, it.Errorf("an item of %s: %w", table, err)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Loader) call(ctx context.Context, operation string, in any) (reply []byte, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = whileBusy.Retry(ctx, func() error {
		reply, err = l.Call(ctx, operation, body)
		return err
	}, isBusy)
	return reply, err
}

// isBusy holds for the errors that promise that nothing was applied.
func isBusy(err error) bool {
	code := errorCode(err)
	return code == "ThrottlingException" || code == "ServiceUnavailable"
}

func errorCode(err error) string {
	var refusal interface{ ErrorCode() string }
	if errors.As(err, &refusal) {
		return refusal.ErrorCode()
	}
	return ""
}
