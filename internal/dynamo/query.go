package dynamo

import (
	"cmp"
	"errors"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

const maxSegments = 1_000_000

// The values of Select.
const (
	selectAll       = "ALL_ATTRIBUTES"
	selectProjected = "ALL_PROJECTED_ATTRIBUTES"
	selectSpecific  = "SPECIFIC_ATTRIBUTES"
	selectCount     = "COUNT"
)

// paging is the parameters that Query and Scan share.
type paging struct {
	TableName, IndexName *string
	projecting
	meter
	Select              string
	Limit               *int
	ConsistentRead      bool
	ExclusiveStartKey   item.Input
	FilterExpression    *string
	ConditionalOperator string
}

func (in *paging) constrain(v *constraints) {
	v.table("tableName", in.TableName)
	v.name("indexName", in.IndexName)
	in.projecting.constrain(v, "")
	in.meter.constrain(v)
	v.oneOf("select", in.Select, selectSpecific, selectCount, selectAll, selectProjected)
	v.oneOf("conditionalOperator", in.ConditionalOperator, conditionalOperators...)
}

// checkParameters is given those of each style that only Query or only Scan has.
func (in *paging) checkParameters(legacy []parameter, keyExpression bool) error {
	filter, projection := in.FilterExpression != nil, in.ProjectionExpression != nil
	return cmp.Or(
		checkStyle(
			append([]parameter{{"AttributesToGet", in.AttributesToGet != nil}, {"ConditionalOperator", in.ConditionalOperator != ""}}, legacy...),
			[]parameter{{"ProjectionExpression", projection}, {"FilterExpression", filter}, {"KeyConditionExpression", keyExpression}}),
		in.Check(filter || projection || keyExpression, filter || keyExpression, "FilterExpression is null"))
}

func (in *paging) checkSelect() error {
	var projection string
	if in.AttributesToGet != nil {
		projection = "AttributesToGet"
	} else if in.ProjectionExpression != nil {
		projection = "ProjectionExpression"
	}
	switch {
	case projection == "" && in.Select == selectSpecific:
		return fault.Invalid("Must specify the AttributesToGet or ProjectionExpression when choosing to get SPECIFIC_ATTRIBUTES")
	case projection != "" && in.Select == selectCount:
		return fault.Invalid("Cannot specify the %s when choosing to get only the Count", projection)
	case projection != "" && in.Select != "" && in.Select != selectSpecific:
		return fault.Invalid("Cannot specify the %s when choosing to get %s", projection, in.Select)
	case in.Select == selectProjected && in.IndexName == nil:
		return fault.Invalid("ALL_PROJECTED_ATTRIBUTES can be used only when Querying using an IndexName")
	}
	return nil
}

// parse returns a page that has no table yet. It must come after the request's other
// expressions have been parsed.
func (in *paging) parse(legacyFilter map[string]expr.Comparison) (p *page, err error) {
	p = &page{countOnly: in.Select == selectCount, whole: in.Select == selectAll}
	p.Consistent = in.ConsistentRead
	if in.Limit != nil {
		p.Limit = *in.Limit
	}
	if p.After, err = in.ExclusiveStartKey.Check(); err != nil {
		return nil, err
	}
	if p.projection, err = in.projection(); err != nil {
		return nil, err
	}
	if in.FilterExpression != nil {
		p.filter, err = in.ParseCondition("FilterExpression", in.FilterExpression)
	} else {
		p.filter, err = expr.Translate(legacyFilter, expr.Operator(in.ConditionalOperator))
	}
	if err != nil {
		return nil, err
	}
	return p, in.CheckUsed()
}

var errStartKey = fault.Invalid("The provided starting key is invalid: %v", catalog.ErrKeyMismatch)

// openPage finds a page's table and index, and checks the page against them.
func (c *call) openPage(p *page, table string, index *string) (err error) {
	if p.Table, err = c.table(table, auth.Select); err != nil {
		return err
	}
	if index != nil {
		p.Index = p.Table.Index(*index)
		if p.Index == nil {
			return fault.Invalid("The table does not have the specified index: %s", *index)
		}
	}
	if err := p.checkIndex("Consistent reads are not supported on global secondary indexes"); err != nil {
		return err
	}
	if p.After != nil && !p.Table.EntryKeys(p.Index).Matches(p.After) {
		return errStartKey
	}
	return nil
}

func (c *call) servePage(p *page, m *meter) (any, error) {
	err := p.checkScalars()
	if err != nil {
		return nil, err
	}
	if p.countOnly {
		err = p.fill(c, m)
	} else {
		err = c.addItems(func() error { return p.fill(c, m) })
	}
	return &struct {
		Count, ScannedCount *int
		LastEvaluatedKey    item.Item
		ConsumedCapacity    *consumedCapacity
	}{&p.matched, &p.scanned, p.last, sole(m.consumed())}, err
}

type queryRequest struct {
	paging
	KeyConditionExpression     *string
	KeyConditions, QueryFilter map[string]expr.Comparison
	ScanIndexForward           *bool
}

func (in *queryRequest) keyTerms() ([]keyTerm, error) {
	expression := in.KeyConditionExpression != nil
	// KeyConditions alone of the older parameters may stand beside other expressions.
	legacy := []parameter{{"QueryFilter", in.QueryFilter != nil}, {"KeyConditions", in.KeyConditions != nil && expression}}
	if err := in.checkParameters(legacy, expression); err != nil {
		return nil, err
	}
	switch {
	case expression:
		return parseKeyExpression(&in.Placeholders, in.KeyConditionExpression)
	case len(in.KeyConditions) == 0:
		return nil, fault.Invalid("Either the KeyConditions or KeyConditionExpression parameter must be specified in the request.")
	}
	return translateKeyConditions(in.KeyConditions)
}

// checkFilter refuses a filter on the keys, which are the key condition's to test, or on what the index lacks.
func (in *queryRequest) checkFilter(p *page) error {
	for path := range p.filter.Paths() {
		if !p.keys().Has(path[0].Name) {
			continue
		}
		filter := "Filter Expression"
		if in.QueryFilter != nil {
			filter = "QueryFilter"
		}
		return fault.Invalid("%s can only contain non-primary key attributes: Primary key attribute: %s", filter, path[0].Name)
	}
	if p.Index == nil {
		return nil
	}
	return p.Table.CheckFilter(p.Index, p.filter.Attributes())
}

func (c *call) query(in *queryRequest) (any, error) {
	var v constraints
	in.constrain(&v)
	v.between("Limit", in.Limit, 1, unbounded)
	if v != nil {
		return nil, in.reword(v)
	}
	terms, err := in.keyTerms()
	if err != nil {
		return nil, err
	}
	p, err := in.parse(in.QueryFilter)
	if err := cmp.Or(err, fault.Enveloped(in.checkSelect())); err != nil {
		return nil, err
	}
	if err := c.openPage(p, *in.TableName, in.IndexName); err != nil {
		if errors.Is(err, errStartKey) && !p.startsAtKeys() {
			return nil, fault.Invalid("The provided starting key is invalid")
		}
		return nil, err
	}
	if err := cmp.Or(p.restrict(terms), in.checkFilter(p)); err != nil {
		return nil, err
	}
	p.Reverse = in.ScanIndexForward != nil && !*in.ScanIndexForward
	return c.servePage(p, &in.meter)
}

type scanRequest struct {
	paging
	ScanFilter             map[string]expr.Comparison
	Segment, TotalSegments *int
}

func (in *scanRequest) parse() (*page, error) {
	if err := cmp.Or(in.checkParameters([]parameter{{"ScanFilter", in.ScanFilter != nil}}, false), checkSegment(in.Segment, in.TotalSegments)); err != nil {
		return nil, err
	}
	p, err := in.paging.parse(in.ScanFilter)
	if err != nil {
		return nil, err
	}
	if in.Segment != nil {
		p.Segment, p.Segments = *in.Segment, *in.TotalSegments
	}
	return p, in.checkSelect()
}

func (c *call) scan(in *scanRequest) (any, error) {
	var v constraints
	in.constrain(&v)
	v.between("limit", in.Limit, 1, unbounded)
	v.between("segment", in.Segment, 0, maxSegments-1)
	v.between("totalSegments", in.TotalSegments, 1, maxSegments)
	if v != nil {
		return nil, in.reword(v)
	}
	p, err := in.parse()
	if err != nil {
		return nil, fault.Older(err)
	}
	if err := c.openPage(p, *in.TableName, in.IndexName); err != nil {
		return nil, err
	}
	return c.servePage(p, &in.meter)
}

func checkSegment(segment, total *int) error {
	switch {
	case segment != nil && total == nil:
		return fault.Invalid("The TotalSegments parameter is required but was not present in the request when Segment parameter is present")
	case segment == nil && total != nil:
		return fault.Invalid("The Segment parameter is required but was not present in the request when parameter TotalSegments is present")
	case segment != nil && *segment >= *total:
		return fault.Invalid("The Segment parameter is zero-based and must be less than parameter TotalSegments: "+
			"Segment: %d is not less than TotalSegments: %d", *segment, *total)
	}
	return nil
}
