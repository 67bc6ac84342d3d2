package dynamo

import (
	"context"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

const maxNextTokenLength = 32768

// A statementLimit is an integer that AWS takes any number for, dropping its fraction.
type statementLimit int

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (l *statementLimit) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '0' {
		return fault.WrongType(token.Kind(), "", fault.Integer)
	}
	n, _ := strconv.ParseFloat(token.String(), 64) // infinite if out of range
	*l = statementLimit(max(math.MinInt32, min(n, math.MaxInt32)))
	return nil
}

type executeRequest struct {
	statementRequest
	meter
	Limit     *statementLimit
	NextToken *string
}

type executeReply struct {
	NextToken        string
	LastEvaluatedKey item.Item
	ConsumedCapacity *consumedCapacity
}

func (c *call) executeStatement(in *executeRequest) (any, error) {
	var v constraints
	in.statementRequest.constrain(&v, "")
	in.meter.constrain(&v)
	v.between("limit", (*int)(in.Limit), 1, unbounded)
	if in.NextToken != nil {
		v.length("nextToken", *in.NextToken, len(*in.NextToken), 1, maxNextTokenLength)
	}
	if v != nil {
		return nil, v.err()
	}
	s, err := in.open(c)
	if err != nil {
		return nil, err
	}
	out := &executeReply{}
	err = c.addItems(func() error {
		if s.Kind == partiql.Select {
			return c.executeSelect(in, s, out)
		}
		return c.executeWrite(in, s)
	})
	out.ConsumedCapacity = sole(in.consumed())
	return out, err
}

func (c *call) executeWrite(in *executeRequest, s *statement) error {
	if in.NextToken != nil {
		return errForeignToken
	}
	if err := s.findKey(); err != nil {
		return err
	}
	attributes, err := s.runWrite(func(w *store.Write) (store.Outcome, error) { return c.writeAlone(&in.meter, w) })
	c.reply = append(c.reply, attributes...)
	return err
}

// ExecuteStatement runs PartiQL from inside the process, with a role's permissions,
// and looks at no more than limit items. It returns the JSON that a client would get.
func (s *Server) ExecuteStatement(ctx context.Context, role, text string, consistent bool, limit int) ([]byte, error) {
	c := &call{Server: s, catalog: s.store.Catalog, ctx: ctx, role: role, reply: []byte{'{'}}
	c.memory.Begin(s.share, memoryPatience)
	defer c.memory.End()
	out, err := c.retry(func(c *call) (any, error) {
		return c.executeStatement(&executeRequest{statementRequest: statementRequest{Statement: &text, ConsistentRead: consistent}, Limit: new(statementLimit(limit))})
	})
	c.awaitDelay()
	if err == nil {
		err = c.finish(out)
	}
	if err != nil {
		return nil, exception(err)
	}
	return c.reply, nil
}
