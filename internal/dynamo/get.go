package dynamo

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// projecting is the parameters by which a read picks attributes.
type projecting struct {
	expr.Placeholders
	ProjectionExpression *string
	AttributesToGet      []string
}

func (p *projecting) constrain(v *constraints) {
	if p.AttributesToGet != nil {
		v.count("attributesToGet", true, len(p.AttributesToGet), 1, unbounded)
	}
}

// projection returns nil if the read wants whole items.
func (p *projecting) projection() (expr.Projection, error) {
	if p.AttributesToGet != nil {
		return expr.TranslateAttributes(p.AttributesToGet)
	}
	return p.ParseProjection(p.ProjectionExpression)
}

// soleProjection is projection for a request that has no other expression.
func (p *projecting) soleProjection() (expr.Projection, error) {
	expression := p.ProjectionExpression != nil
	err := cmp.Or(
		checkStyle([]parameter{{"AttributesToGet", p.AttributesToGet != nil}}, []parameter{{"ProjectionExpression", expression}}),
		p.Check(expression, false, "the operation takes no values"))
	if err != nil {
		return nil, err
	}
	projection, err := p.projection()
	if err != nil {
		return nil, err
	}
	return projection, p.CheckUsed()
}

// project returns the JSON of what a projection, which may be nil, keeps of an item, which may be missing.
func project(found item.Stored, projection expr.Projection) (jsontext.Value, error) {
	if projection == nil || len(found) == 0 {
		return found.JSON(), nil
	}
	it, err := found.Item()
	return projection.Apply(it).AppendJSON(nil), err
}

// A get is a read of one item, alone or in a transaction.
type get struct {
	TableName *string
	Key       item.Item
	projecting
}

func (g *get) constrain(v *constraints) {
	v.table("tableName", g.TableName)
	v.required("key", g.Key != nil)
	g.projecting.constrain(v)
}

// planGet leaves it to the caller to check the key.
func (c *call) planGet(g *get) (l store.Lookup, projection expr.Projection, err error) {
	if projection, err = g.soleProjection(); err != nil {
		return l, nil, err
	}
	if l.Table, err = c.table(*g.TableName, auth.Select); err != nil {
		return l, nil, err
	}
	l.Key = g.Key
	return l, projection, nil
}

func (c *call) getItem(in *struct {
	get
	meter
	ConsistentRead bool
}) (any, error) {
	var v constraints
	in.get.constrain(&v)
	if in.meter.constrain(&v); v != nil {
		return nil, v.err()
	}
	l, projection, err := c.planGet(&in.get)
	if err != nil {
		return nil, err
	}
	if err := l.Table.Keys.CheckKey(l.Key); err != nil {
		return nil, err
	}
	found, err := in.read(c, l, in.ConsistentRead)
	if err != nil {
		return nil, err
	}
	projected, err := project(found, projection)
	c.add("Item", projected)
	return in.report(l.Table), err
}
