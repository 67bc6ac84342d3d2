package cluster_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	streamtypes "github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"
)

const (
	changedItems = 60
	shelfCount   = 5
)

// A change takes an item from one value to another that was never used before. An absent item is 0.
type change struct{ key, before, after int64 }

// A changeLog is what a stream must deliver, and how far it has come.
type changeLog struct {
	values      map[int64]int64      // of the items that exist, by the records so far
	undelivered map[change]time.Time // acknowledged, and when
	forbidden   map[int64]string     // values that no further record may set, and why
}

func newChangeLog() changeLog {
	return changeLog{map[int64]int64{}, map[change]time.Time{}, map[int64]string{}}
}

// deliver takes the next record. Each must begin where the last of its item ended.
func (l *changeLog) deliver(c change) (err error) {
	if reason, ok := l.forbidden[c.after]; ok {
		err = fmt.Errorf("the stream has %+v, which %s", c, reason)
	} else if c.before != l.values[c.key] {
		err = fmt.Errorf("the stream has %+v after a change to %d", c, l.values[c.key])
	}
	delete(l.undelivered, c)
	delete(l.values, c.key)
	if c.after != 0 {
		l.values[c.key] = c.after
		l.forbidden[c.after] = "it has had before"
	}
	return err
}

// changes checks that a global index and a stream catch up with their table, and that the stream has
// each change once and in order. Most writes move the item's entry in the index to another shelf.
type changes struct {
	t *testing.T
	// positions has the last sequence number read from each shard.
	positions map[string]*string

	mu  sync.Mutex
	log changeLog
}

func newChanges(t *testing.T) *changes {
	return &changes{t: t, positions: map[string]*string{}, log: newChangeLog()}
}

func (w *changes) create(c *client) error {
	table := itemTable("changes")
	table.AttributeDefinitions = append(table.AttributeDefinitions, numericAttribute("shelf"))
	table.GlobalSecondaryIndexes = []types.GlobalSecondaryIndex{
		{IndexName: new("byShelf"), KeySchema: hashKey("shelf"), Projection: &types.Projection{ProjectionType: types.ProjectionTypeAll}},
	}
	table.StreamSpecification = &types.StreamSpecification{StreamEnabled: new(true), StreamViewType: types.StreamViewTypeNewAndOldImages}
	return c.createTable(table)
}

func (w *changes) step(c *client, rng *rand.Rand) error {
	made := change{key: rng.Int64N(changedItems)}
	if rng.IntN(4) > 0 {
		made.after = lastKey.Add(1)
	}
	old, err := writeChange(c, made, rng.Int64N(shelfCount))
	made.before = numberIn(old, "v")

	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && made.before != made.after {
		w.log.undelivered[made] = time.Now()
	} else if made.after != 0 && outcomeOf(err).appliedNothing() {
		w.log.forbidden[made.after] = fmt.Sprintf("%s refused at %s: %v", c.name, clock(time.Now()), err)
	}
	return err
}

// writeChange returns the item that it has replaced.
func writeChange(c *client, made change, shelf int64) (item, error) {
	if made.after == 0 {
		out, err := c.dynamo.DeleteItem(context.Background(), &dynamodb.DeleteItemInput{
			TableName: new("changes"), Key: itemKey(made.key), ReturnValues: types.ReturnValueAllOld,
		})
		if err != nil {
			return nil, err
		}
		return out.Attributes, nil
	}
	out, err := c.dynamo.PutItem(context.Background(), &dynamodb.PutItemInput{
		TableName:    new("changes"),
		Item:         item{"k": number(made.key), "v": number(made.after), "shelf": number(shelf)},
		ReturnValues: types.ReturnValueAllOld,
	})
	if err != nil {
		return nil, err
	}
	return out.Attributes, nil
}

func (w *changes) check(c *client) error {
	table, err := c.scan(&dynamodb.ScanInput{TableName: new("changes"), ConsistentRead: new(true)}, "v")
	if err != nil {
		return err
	}
	if err := w.readStream(c); err != nil {
		return err
	}
	for missing, at := range w.log.undelivered {
		return fmt.Errorf("the stream lacks %d changes, such as %+v of %s", len(w.log.undelivered), missing, clock(at))
	}
	if err := sameItems(table, w.log.values); err != nil {
		return fmt.Errorf("by the stream, %w", err)
	}
	index, err := c.scan(&dynamodb.ScanInput{TableName: new("changes"), IndexName: new("byShelf")}, "v")
	if err == nil {
		err = sameItems(table, index)
	}
	if err != nil {
		return fmt.Errorf("in the index, %w", err)
	}
	return nil
}

func (w *changes) nextRound() { clear(w.log.forbidden) }

func sameItems(table, derived map[int64]int64) error {
	all := maps.Clone(table)
	maps.Copy(all, derived)
	for key := range all {
		if table[key] != derived[key] {
			return fmt.Errorf("item %d is %d, but in the table %d (0 is absent)", key, derived[key], table[key])
		}
	}
	return nil
}

func (w *changes) readStream(c *client) error {
	table, err := c.dynamo.DescribeTable(context.Background(), &dynamodb.DescribeTableInput{TableName: new("changes")})
	if err != nil {
		return err
	}
	arn := table.Table.LatestStreamArn
	stream, err := c.streams.DescribeStream(context.Background(), &dynamodbstreams.DescribeStreamInput{StreamArn: arn})
	if err != nil {
		return err
	}
	for _, shard := range stream.StreamDescription.Shards {
		if err := w.readShard(c, arn, shard.ShardId); err != nil {
			return err
		}
	}
	return nil
}

func (w *changes) readShard(c *client, arn, shard *string) error {
	name := *arn + " " + *shard
	from := &dynamodbstreams.GetShardIteratorInput{StreamArn: arn, ShardId: shard, ShardIteratorType: streamtypes.ShardIteratorTypeTrimHorizon}
	if w.positions[name] != nil {
		from.ShardIteratorType = streamtypes.ShardIteratorTypeAfterSequenceNumber
		from.SequenceNumber = w.positions[name]
	}
	start, err := c.streams.GetShardIterator(context.Background(), from)
	if err != nil {
		return err
	}
	for iterator := start.ShardIterator; iterator != nil; {
		page, err := c.streams.GetRecords(context.Background(), &dynamodbstreams.GetRecordsInput{ShardIterator: iterator})
		if err != nil || len(page.Records) == 0 {
			return err
		}
		for _, record := range page.Records {
			r := record.Dynamodb
			if err := w.log.deliver(change{numberInImage(r.Keys, "k"), numberInImage(r.OldImage, "v"), numberInImage(r.NewImage, "v")}); err != nil {
				w.t.Errorf("record %s of %s, through %s: %v", *r.SequenceNumber, *shard, c.name, err)
			}
			w.positions[name] = r.SequenceNumber
		}
		iterator = page.NextShardIterator
	}
	return nil
}

// numberInImage is numberIn for the types of the streams' SDK.
func numberInImage(image map[string]streamtypes.AttributeValue, name string) int64 {
	attribute, ok := image[name].(*streamtypes.AttributeValueMemberN)
	if !ok {
		return 0
	}
	n, _ := strconv.ParseInt(attribute.Value, 10, 64)
	return n
}
