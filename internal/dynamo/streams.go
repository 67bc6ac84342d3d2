package dynamo

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// AWS's limits on reading a stream.
const (
	maxRecords       = 1000
	iteratorLifetime = 15 * time.Minute
)

func streamARN(s *catalog.Stream) string { return arnPrefix + s.Table + "/stream/" + s.Label() }

func shardID(s *catalog.Stream, shard int) string {
	return fmt.Sprintf("shardId-%020d-%08x", s.Created.UnixMilli(), shard)
}

func findShard(s *catalog.Stream, id string) (int, error) {
	for shard := range s.ShardCount() {
		if shardID(s, shard) == id {
			return shard, nil
		}
	}
	return 0, fault.New(fault.ResourceNotFound, "Requested resource not found: Shard does not exist")
}

// numbersPerRewind is how far the numbers that clients see of a stream's records rise each time a
// test rewinds it. So a position from before is told from those of the records that have taken its place.
const numbersPerRewind = 10_000_000_000

// numberBase returns what is added to the number of a record before a client sees it.
func numberBase(s *catalog.Stream) uint64 { return s.Rewinds * numbersPerRewind }

const rewound = "it is from before a test control reset or restored the stream"

// sequenceNumber spells a number with the 21 digits or more that AWS's model demands.
func sequenceNumber(shard int, number uint64) string { return fmt.Sprintf("%d%020d", shard+1, number) }

func parseStreamARN(arn string) (table, label string, err error) {
	resource, _ := parseARN(arn)
	table, label, ok := strings.Cut(resource, "/stream/")
	if !ok {
		err = fault.Invalid("Invalid StreamArn: %s", arn)
	}
	return table, label, err
}

func (c *call) stream(arn string) (*catalog.Stream, error) {
	table, label, err := parseStreamARN(arn)
	if err != nil {
		return nil, err
	}
	if err := c.authorise(auth.Select, table); err != nil {
		return nil, err
	}
	// Permissions go by name, so they must not open the stream of an earlier table of that name.
	s, t := c.catalog.Stream(table, label), c.catalog.Table(table)
	if s != nil && t != nil && s.Created.Before(t.Created) {
		return s, c.auth.Check(c.role, auth.Select, auth.AllTables(catalog.Keyspace))
	} else if s == nil {
		return nil, fault.New(fault.ResourceNotFound, "Requested resource not found: Stream: %s not found", arn)
	}
	return s, nil
}

type streamSummary struct{ StreamArn, StreamLabel, TableName string }

func summarise(s *catalog.Stream) streamSummary {
	return streamSummary{streamARN(s), s.Label(), s.Table}
}

func (c *call) listStreams(in *struct {
	TableName, ExclusiveStartStreamArn *string
	Limit                              *int
}) (any, error) {
	var v constraints
	v.name("tableName", in.TableName)
	if v.between("limit", in.Limit, 1, maxListed); v != nil {
		return nil, v.err()
	}
	if after := in.ExclusiveStartStreamArn; after != nil {
		if _, _, err := parseStreamARN(*after); err != nil {
			return nil, err
		}
	}
	var all []streamSummary
	for _, s := range c.catalog.Streams() {
		if in.TableName == nil || s.Table == *in.TableName {
			all = append(all, summarise(s))
		}
	}
	if in.TableName != nil && all == nil && c.catalog.Table(*in.TableName) == nil {
		return nil, errTableNotFound(*in.TableName)
	}
	listed, last := listAfter(all, in.ExclusiveStartStreamArn, in.Limit, func(s streamSummary) string { return s.StreamArn })
	return struct {
		Streams                []streamSummary
		LastEvaluatedStreamArn string
	}{listed, last}, nil
}

type shardDescription struct {
	ShardID             string `json:"ShardId"`
	SequenceNumberRange struct{ StartingSequenceNumber, EndingSequenceNumber string }
}

func (c *call) describeStream(in *struct {
	StreamArn             string
	ExclusiveStartShardID *string `json:"ExclusiveStartShardId"`
	Limit                 *int
	ShardFilter           *struct {
		Type    string
		ShardID string `json:"ShardId"`
	}
}) (any, error) {
	var v constraints
	if v.between("limit", in.Limit, 1, maxListed); in.ShardFilter != nil {
		v.oneOf("shardFilter.type", in.ShardFilter.Type, "CHILD_SHARDS")
	}
	s, err := c.stream(in.StreamArn)
	if err := cmp.Or(v.err(), err); err != nil {
		return nil, err
	}
	shards, status := make([]shardDescription, s.ShardCount()), statusEnabled
	for i := range shards {
		shards[i].ShardID = shardID(s, i)
		shards[i].SequenceNumberRange.StartingSequenceNumber = sequenceNumber(i, numberBase(s))
		if s.Closed {
			last, err := c.store.LastRecord(c.ctx, s, i)
			if err != nil {
				return nil, err
			}
			shards[i].SequenceNumberRange.EndingSequenceNumber = sequenceNumber(i, numberBase(s)+last)
			status = statusDisabled
		} else if !s.Disabled.IsZero() {
			status = "DISABLING"
		}
	}
	if in.ShardFilter != nil {
		if _, err := findShard(s, in.ShardFilter.ShardID); err != nil {
			return nil, err
		}
		shards = nil // they never split, so none has children
	}
	shards, last := listAfter(shards, in.ExclusiveStartShardID, in.Limit, func(d shardDescription) string { return d.ShardID })
	return map[string]any{"StreamDescription": struct {
		streamSummary
		StreamStatus, StreamViewType string
		CreationRequestDateTime      float64
		KeySchema                    keySchema
		Shards                       []shardDescription
		LastEvaluatedShardID         string `json:"LastEvaluatedShardId"`
	}{summarise(s), status, s.View, epochSeconds(s.Created), describeKeys(s.Keys), shards, last}}, nil
}

// A position is what a shard iterator stands for.
type position struct {
	arn    string
	shard  int
	next   uint64 // as clients see it; the base itself stands for the oldest record that is left
	issued int64
}

const positionFormat = "%d|%d|%d|%s"

var errInvalidIterator = fault.Invalid("Invalid ShardIterator")

func (p position) String() string {
	return fmt.Sprintf(positionFormat, p.shard, p.next, p.issued, p.arn)
}

// The kinds of shard iterator.
const (
	fromOldest    = "TRIM_HORIZON"
	fromLatest    = "LATEST"
	atNumber      = "AT_SEQUENCE_NUMBER"
	afterNumber   = "AFTER_SEQUENCE_NUMBER"
	fromTimestamp = "AT_TIMESTAMP"
)

type iteratorRequest struct {
	StreamArn, ShardIteratorType, SequenceNumber string
	ShardID                                      string `json:"ShardId"`
	Timestamp                                    *float64
}

func (in *iteratorRequest) numbered() bool {
	return in.ShardIteratorType == atNumber || in.ShardIteratorType == afterNumber
}

func (in *iteratorRequest) check(now time.Time) error {
	var v constraints
	v.required("shardIteratorType", in.ShardIteratorType != "")
	v.oneOf("shardIteratorType", in.ShardIteratorType, afterNumber, fromLatest, atNumber, fromOldest, fromTimestamp)
	switch {
	case v != nil:
		return v.err()
	case in.numbered() != (in.SequenceNumber != ""):
		return fault.Invalid("A SequenceNumber must be given with AT_SEQUENCE_NUMBER and AFTER_SEQUENCE_NUMBER, and with no other ShardIteratorType")
	case (in.ShardIteratorType == fromTimestamp) != (in.Timestamp != nil):
		return fault.Invalid("A Timestamp must be given with AT_TIMESTAMP, and with no other ShardIteratorType")
	case in.Timestamp != nil && *in.Timestamp >= epochSeconds(now.Add(time.Millisecond)):
		return fault.Invalid("The Timestamp must not be in the future")
	}
	return nil
}

func (c *call) getShardIterator(in *iteratorRequest) (any, error) {
	if err := in.check(c.now()); err != nil {
		return nil, err
	}
	s, err := c.stream(in.StreamArn)
	if err != nil {
		return nil, err
	}
	p := position{arn: streamARN(s), issued: c.now().Unix()}
	if p.shard, err = findShard(s, in.ShardID); err != nil {
		return nil, err
	}
	first, err := c.firstRecord(in, s, p.shard)
	if err != nil {
		return nil, err
	}
	p.next = numberBase(s) + first
	return struct{ ShardIterator string }{p.String()}, nil
}

// firstRecord returns the number of the record at which a new iterator starts, or zero for the oldest.
func (c *call) firstRecord(in *iteratorRequest, s *catalog.Stream, shard int) (uint64, error) {
	horizon := epochSeconds(c.now().Add(-catalog.StreamRetention))
	if in.ShardIteratorType == fromOldest || in.Timestamp != nil && *in.Timestamp < horizon {
		return 0, nil
	}
	last, err := c.store.LastRecord(c.ctx, s, shard)
	switch {
	case err != nil:
		return 0, err
	case in.ShardIteratorType == fromLatest:
		return last + 1, nil
	case in.ShardIteratorType == fromTimestamp:
		return c.store.FirstRecordAt(c.ctx, s, shard, time.UnixMilli(int64(*in.Timestamp*1000)), last)
	}
	digits := strings.TrimPrefix(in.SequenceNumber, strconv.Itoa(shard+1))
	shown, _ := strconv.ParseUint(digits, 10, 64) // what does not parse is not spelt the same below
	wellSpelt := in.SequenceNumber == sequenceNumber(shard, shown)
	number := shown - numberBase(s)
	switch {
	case wellSpelt && shown < numberBase(s):
		return 0, fault.New(fault.TrimmedData, "The SequenceNumber %s has been trimmed: %s", in.SequenceNumber, rewound)
	case !wellSpelt || number > last:
		return 0, fault.Invalid("Invalid SequenceNumber: %s is not of shard %s", in.SequenceNumber, in.ShardID)
	case in.ShardIteratorType == afterNumber:
		return number + 1, nil
	}
	return number, nil
}

func (c *call) getRecords(in *struct {
	ShardIterator string
	Limit         *int
}) (any, error) {
	var v constraints
	if v.between("limit", in.Limit, 1, maxRecords); v != nil {
		return nil, v.err()
	}
	var p position
	if _, err := fmt.Sscanf(in.ShardIterator, positionFormat, &p.shard, &p.next, &p.issued, &p.arn); err != nil || p.shard < 0 || p.shard >= catalog.MaxShards {
		return nil, errInvalidIterator
	}
	if c.now().Sub(time.Unix(p.issued, 0)) > iteratorLifetime {
		return nil, fault.New(fault.ExpiredIterator, "The provided iterator exceeds the maximum age allowed.")
	}
	s, err := c.stream(p.arn)
	if err != nil {
		return nil, err
	}
	if p.shard >= s.ShardCount() {
		return nil, errInvalidIterator
	}
	if p.next < numberBase(s) {
		return nil, fault.New(fault.ExpiredIterator, "The provided iterator has expired: %s", rewound)
	}
	next := p.next - numberBase(s)
	last, err := c.store.LastRecord(c.ctx, s, p.shard)
	if err != nil {
		return nil, err
	}
	records, err := c.store.Records(c.ctx, s, p.shard, next, last, *cmp.Or(in.Limit, new(maxRecords)), maxPageBytes, &c.memory)
	if err != nil {
		return nil, err
	}
	if next > 0 && next <= last && (len(records) == 0 || records[0].Number != next) {
		return nil, fault.New(fault.TrimmedData, "The operation attempted to read past the oldest stream record in a shard.")
	}
	out := struct {
		Records           []recordDescription
		NextShardIterator string
	}{Records: make([]recordDescription, len(records))}
	next = max(next, last+1)
	for i, r := range records {
		out.Records[i] = describeRecord(s, p.shard, r)
		next = r.Number + 1
	}
	p.next = numberBase(s) + next
	p.issued = c.now().Unix()
	if !s.Closed || next <= last {
		out.NextShardIterator = p.String()
	}
	return out, nil
}

type recordDescription struct {
	ID       string            `json:"eventID"`
	Name     string            `json:"eventName"`
	Version  string            `json:"eventVersion"`
	Source   string            `json:"eventSource"`
	Region   string            `json:"awsRegion"`
	Identity map[string]string `json:"userIdentity"`
	Change   changeDescription `json:"dynamodb"`
}

type changeDescription struct {
	ApproximateCreationDateTime    int64
	Keys, OldImage, NewImage       jsontext.Value
	SequenceNumber, StreamViewType string
	SizeBytes                      int
}

func describeRecord(s *catalog.Stream, shard int, r store.Record) recordDescription {
	d := recordDescription{
		ID: fmt.Sprintf("%x%02x%016x", s.ID[:7], shard, r.Number), Name: r.Event, Version: "1.1", Source: "aws:dynamodb", Region: region,
		Change: changeDescription{r.Time, r.Keys, r.Old, r.New, sequenceNumber(shard, numberBase(s)+r.Number), s.View, r.Size},
	}
	if r.ByExpiry {
		d.Identity = map[string]string{"PrincipalId": "dynamodb.amazonaws.com", "Type": "Service"}
	}
	return d
}
