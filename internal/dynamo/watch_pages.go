package dynamo

import (
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/insight"
)

const (
	// A query's page is wasteful if its filter drops so many items, and more than two for each that it keeps.
	minDropped     = 20
	droppedPerKept = 2
)

// watchPage tells the node's tracker of a scan, or of a filter that has dropped most of what was read.
// Any other page costs a few comparisons.
func (c *call) watchPage(p *page, read, kept int) {
	if !p.isCostly(read, kept) {
		return
	}
	counted := insight.Pages{PageShape: p.shape(), Read: int64(read), Kept: int64(kept)}
	if p.After == nil {
		counted.Runs = 1
	}
	// A first page with a Limit and no filter may be only a glance. If it is not, the next pages tell.
	if p.After == nil && p.filter == nil && p.scanned == p.Limit {
		counted.Read = 0
	}
	c.tracker.CountPage(counted)
}

func (p *page) isCostly(read, kept int) bool {
	if p.Partition.Exists() {
		dropped := read - kept
		return dropped >= minDropped && dropped > droppedPerKept*kept
	}
	// Segments are how a job means to read everything.
	wholeTable := p.After == nil && p.last == nil
	return p.Segments <= 1 && (!wholeTable || read >= insight.SmallTable)
}

func (p *page) shape() insight.PageShape {
	shape := insight.PageShape{Keyspace: p.Table.Keyspace(), Table: p.Table.Name, Scan: !p.Partition.Exists()}
	if p.Index != nil {
		shape.Index = p.Index.Name
	}
	for _, term := range p.filter.Conjuncts() {
		if shape.Equal {
			break
		}
		p.consider(term, &shape)
	}
	shape.Attribute = shape.Attribute[:min(len(shape.Attribute), insight.MaxAttributeBytes)]
	return shape
}

// consider has a term of the filter stand for it, if that would make a better key than the terms before.
// PartiQL's filter has the key condition too, which is passed over.
func (p *page) consider(term *expr.Condition, shape *insight.PageShape) {
	isKey := func(name string) bool { return p.Partition.Exists() && p.keys().Has(name) }
	if name, test := term.KeyTest(); name != "" && !isKey(name) && test.Values[0].Type.Ordered() {
		if shape.Type == "" || test.Operator == expr.Equal {
			shape.Attribute = name
			shape.Type = string(test.Values[0].Type)
			shape.Equal = test.Operator == expr.Equal
		}
		return
	}
	for path := range term.Paths() {
		if shape.Attribute == "" && !isKey(path[0].Name) {
			shape.Attribute = path[0].Name
		}
	}
}
