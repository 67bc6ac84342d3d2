package simulation_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/simulation"
)

// followersLag returns an error unless a DynamoDB table's stream and indexes all amount to the
// table. It may have no local index.
func (s *storm) followersLag(table, globalIndex, localIndex string) error {
	n := s.Nodes()[0]
	want, r := s.scanItems(n, table, "", true)
	if r.err != nil {
		return r.err
	}
	if err := s.globalIndexLag(table, globalIndex, want); err != nil {
		return fmt.Errorf("the global index of %s: %w", table, err)
	}
	if localIndex != "" {
		got, r := s.scanItems(n, table, localIndex, true)
		if err := cmp.Or(r.err, differences(got, want)); err != nil {
			return fmt.Errorf("the local index of %s: %w", table, err)
		}
	}
	got, err := s.replayStream(table)
	if err = cmp.Or(err, differences(got, want)); err != nil {
		return fmt.Errorf("the stream of %s: %w", table, err)
	}
	return nil
}

// globalIndexLag reads through every node, and so from every replica. Only where hints may have been
// lost does it allow the index a repair.
func (s *storm) globalIndexLag(table, index string, want []string) error {
	for _, stored := range s.State().Schema.Tables() {
		if s.hintsLost.Load() && strings.HasPrefix(stored.Name, table) && strings.HasSuffix(stored.Name, index) {
			if _, err := s.Nodes()[0].Repair(stored); err != nil {
				return err
			}
		}
	}
	for _, n := range s.Nodes() {
		got, r := s.scanItems(n, table, index, false)
		if err := cmp.Or(r.err, differences(got, want)); err != nil {
			return fmt.Errorf("through %s: %w", n.Name, err)
		}
	}
	return nil
}

// A change is a record of a stream.
type change struct{ Keys, OldImage, NewImage json.RawMessage }

// changes reads a table's stream, a shard at a time.
func (s *storm) changes(n *simulation.Node, table string) (all []change, err error) {
	var listed struct{ Streams []struct{ StreamArn string } }
	if r := s.dynamo(n, simple, streamsAPI+"ListStreams", &listed, `{'TableName':%q}`, table); r.err != nil {
		return nil, r.err
	}
	arn := listed.Streams[0].StreamArn
	var described struct {
		StreamDescription struct{ Shards []struct{ ShardID string } }
	}
	if r := s.dynamo(n, compound, streamsAPI+"DescribeStream", &described, `{'StreamArn':%q}`, arn); r.err != nil {
		return nil, r.err
	}
	for _, shard := range described.StreamDescription.Shards {
		changes, err := s.shardChanges(n, arn, shard.ShardID)
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	return all, nil
}

func (s *storm) shardChanges(n *simulation.Node, arn, shard string) (all []change, err error) {
	var start struct{ ShardIterator string }
	r := s.dynamo(n, compound, streamsAPI+"GetShardIterator", &start, `{'StreamArn':%q,'ShardId':%q,'ShardIteratorType':'TRIM_HORIZON'}`, arn, shard)
	for iterator := start.ShardIterator; r.err == nil; {
		var got struct {
			Records           []struct{ Dynamodb change }
			NextShardIterator string
		}
		r = s.dynamo(n, compound, streamsAPI+"GetRecords", &got, `{'ShardIterator':%q,'Limit':20}`, iterator)
		if len(got.Records) == 0 {
			break
		}
		for _, record := range got.Records {
			all = append(all, record.Dynamodb)
		}
		iterator = got.NextShardIterator
	}
	return all, r.err
}

// replayStream returns the items that a table's stream leaves. Each record must take up where the last of its item ended.
func (s *storm) replayStream(table string) ([]string, error) {
	changes, err := s.changes(s.Nodes()[0], table)
	if err != nil {
		return nil, err
	}
	items := map[string]string{}
	for _, c := range changes {
		key := string(c.Keys)
		if items[key] != string(c.OldImage) {
			return nil, fmt.Errorf("a record of %s follows %q, but its old image is %q", key, items[key], c.OldImage)
		}
		items[key] = string(c.NewImage)
		if c.NewImage == nil {
			delete(items, key)
		}
	}
	return slices.Sorted(maps.Values(items)), nil
}

func differences(got, want []string) error {
	if slices.Equal(got, want) {
		return nil
	}
	without := func(these, those []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(item string) bool { return slices.Contains(those, item) })
	}
	return fmt.Errorf("it has %d items of %d, lacks %v, and should not have %v", len(got), len(want), without(want, got), without(got, want))
}
