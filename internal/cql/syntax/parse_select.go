package syntax

func (p *parser) selectStatement() *Select {
	s := &Select{JSON: p.selectModifier("json"), Distinct: p.selectModifier("distinct")}
	if !p.accept("*") {
		s.Selectors = separated(p, ",", p.selector)
	}
	p.expect("from")
	s.Table = p.tableName()
	if p.at("where") {
		s.Where = p.where()
	}
	if p.clause("group", "by") {
		s.GroupBy = separated(p, ",", p.selectorTerm)
	}
	if p.clause("order", "by") {
		s.OrderBy = separated(p, ",", p.ordering)
	}
	if p.clause("per", "partition", "limit") {
		s.PerPartitionLimit = p.markerOr(Integer, "an integer")
	}
	if p.accept("limit") {
		s.Limit = p.markerOr(Integer, "an integer")
	}
	s.AllowFiltering = p.clause("allow", "filtering")
	return s
}

// selectModifier consumes JSON or DISTINCT, unless the word names a column.
func (p *parser) selectModifier(word string) bool {
	if !p.at(word) {
		return false
	}
	next := p.after(p.tok)
	return (next.is("*") || next.is("-") || startsPrimary(next)) && p.accept(word)
}

func (p *parser) selector() Selector {
	selector := Selector{Term: p.selectorTerm()}
	if p.accept("as") {
		selector.Alias = p.name("an alias name")
	}
	return selector
}

func (p *parser) selectorTerm() Term {
	p.selecting = true
	defer func() { p.selecting = false }()
	return p.term()
}

func (p *parser) ordering() Ordering {
	ordering := Ordering{Column: p.columnName()}
	if p.clause("ann", "of") {
		ordering.Nearest = p.term()
	}
	ordering.Descending = !p.accept("asc") && p.accept("desc")
	return ordering
}

func (p *parser) where() []Relation {
	p.expect("where")
	return separated(p, "and", p.relation)
}

func (p *parser) relation() Relation {
	switch {
	case p.accept("expr", "("):
		p.refuse("Custom index expressions")
	case p.accept("token"):
		return Relation{Subject: OfToken, Columns: parenthesized(p, p.columnName), Op: p.comparison(), Value: p.term()}
	case p.atColumnTuple():
		return p.tupleRelation()
	case p.accept("("):
		defer p.ascend(p.descend())
		relation := p.relation()
		p.expect(")")
		return relation
	}
	r := Relation{Columns: []string{p.columnName()}}
	switch {
	case p.accept("["):
		r.Subject, r.Key = OfElement, p.term()
		p.expect("]")
		r.Op, r.Value = p.comparison(), p.term()
	case p.accept("like"):
		r.Op, r.Value = Like, p.term()
	case p.clause("is", "not", "null"):
		r.Op, r.Value = IsNotNull, &Literal{Kind: Null}
	default:
		r.Op, r.Value, r.List = p.predicate(true)
	}
	return r
}

// atColumnTuple tells (a, b) = ... and (a) = ... from a relation in parentheses.
func (p *parser) atColumnTuple() bool {
	if !p.at("(") {
		return false
	}
	third := p.after(p.after(p.tok))
	return third.is(",") || third.is(")")
}

func (p *parser) tupleRelation() Relation {
	r := Relation{Subject: OfTuple, Columns: parenthesized(p, p.columnName)}
	value := func() Term {
		if p.atMarker() {
			return p.marker()
		}
		return p.tuple()
	}
	if p.accept("in") {
		r.Op = In
		r.Value, r.List = p.inValues(value)
	} else {
		r.Op, r.Value = p.comparison(), value()
	}
	return r
}

// predicate parses what follows the subject of a relation or a condition.
func (p *parser) predicate(wholeColumn bool) (op Operator, value Term, list []Term) {
	switch {
	case p.accept("in"):
		value, list = p.inValues(p.term)
		return In, value, list
	case wholeColumn && p.accept("contains", "key"):
		return ContainsKey, p.term(), nil
	case wholeColumn && p.accept("contains"):
		return Contains, p.term(), nil
	}
	return p.comparison(), p.term(), nil
}

func (p *parser) inValues(value func() Term) (marker Term, list []Term) {
	if p.atMarker() {
		return p.marker(), nil
	}
	p.expect("(")
	return nil, until(p, ")", value)
}

func (p *parser) comparison() Operator {
	for op := Equal; op <= GreaterOrEqual; op++ {
		if p.accept(op.String()) {
			return op
		}
	}
	panic(p.noAlternative("an operator"))
}
