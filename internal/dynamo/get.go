package dynamo

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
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

// constrain checks the members of the structure at a path, which is empty or ends in a dot.
func (p *projecting) constrain(v *constraints, at string) {
	if p.AttributesToGet != nil {
		v.count(at+"attributesToGet", true, len(p.AttributesToGet), 1, unbounded)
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
	part, _ := found.Split(projection.Reads)
	it, err := part.Item()
	return projection.Apply(it).AppendJSON(nil), err
}

// fitDecoded makes room for decoding an item that has been read.
func (c *call) fitDecoded(found item.Stored) error {
	return c.memory.Fit(item.DecodedBytes(found.JSON()))
}

// projectRead is project for a request that has written nothing, and so may yet wait for memory.
func (c *call) projectRead(found item.Stored, projection expr.Projection) (jsontext.Value, error) {
	if projection != nil {
		found, _ = found.Split(projection.Reads)
		if err := c.fitDecoded(found); err != nil {
			return nil, err
		}
	}
	return project(found, projection)
}

// projectSome is project for the replies that leave out an item of which nothing is kept.
func projectSome(found item.Stored, projection expr.Projection) (jsontext.Value, error) {
	projected, err := project(found, projection)
	if string(projected) == "{}" {
		return nil, err
	}
	return projected, err
}

// checkScalars refuses paths that lead into an attribute which keys the table or an index.
func checkScalars(t *catalog.Table, paths ...expr.Path) error {
	for _, path := range paths {
		if len(path) == 1 {
			continue
		}
		if err := t.CheckDocument(path[0].Name); err != nil {
			return err
		}
	}
	return nil
}

// A get is a read of one item, alone or in a transaction.
type get struct {
	TableName *string
	Key       item.Input
	projecting
}

func (g *get) constrain(v *constraints, at string) {
	v.table(at+"tableName", g.TableName)
	v.required(at+"key", g.Key.Present())
	g.projecting.constrain(v, at)
}

// parse checks all that needs no table, which the lookup is left without.
func (g *get) parse() (l store.Lookup, projection expr.Projection, err error) {
	if l.Key, err = g.Key.Check(); err != nil {
		return l, nil, err
	}
	projection, err = g.soleProjection()
	return l, projection, err
}

// readTable returns a table to read items from with a projection.
func (c *call) readTable(name string, projection expr.Projection) (*catalog.Table, error) {
	t, err := c.table(name, auth.Select)
	if err != nil {
		return nil, err
	}
	return t, checkScalars(t, projection...)
}

func (c *call) getItem(in *struct {
	get
	meter
	ConsistentRead bool
}) (any, error) {
	var v constraints
	in.meter.constrain(&v)
	in.get.constrain(&v, "")
	if v != nil {
		return nil, in.reword(v)
	}
	l, projection, err := in.parse()
	if err != nil {
		return nil, err
	}
	if l.Table, err = c.readTable(*in.TableName, projection); err != nil {
		return nil, err
	}
	if err := l.Table.Keys.CheckKey(l.Key); err != nil {
		return nil, err
	}
	if err := c.strikeRead(l.Table, nil, in.ConsistentRead); err != nil {
		return nil, err
	}
	found, err := in.read(c, l, in.ConsistentRead)
	if err != nil {
		return nil, err
	}
	projected, err := c.projectRead(found, projection)
	c.add("Item", projected)
	return in.report(l.Table), err
}
