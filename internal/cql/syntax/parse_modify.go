package syntax

func (p *parser) modification() Statement {
	switch {
	case p.clause("insert", "into"):
		return p.insert()
	case p.accept("update"):
		return p.update()
	case p.accept("delete"):
		return p.delete()
	}
	panic(p.noAlternative("INSERT, UPDATE, DELETE or APPLY BATCH"))
}

func (p *parser) insert() *Insert {
	s := &Insert{Table: p.tableName()}
	if p.accept("json") {
		s.JSON = p.markerOr(String, "a string")
		if p.accept("default") && !p.accept("null") {
			p.expect("unset")
			s.DefaultUnset = true
		}
	} else {
		s.Columns = parenthesized(p, p.columnName)
		p.expect("values")
		s.Values = parenthesized(p, p.term)
	}
	s.If.NotExists = p.ifNotExists()
	s.Using = p.using()
	return s
}

func (p *parser) update() *Update {
	s := &Update{Table: p.tableName(), Using: p.using()}
	p.expect("set")
	s.Set = separated(p, ",", p.assignment)
	s.Where, s.If = p.where(), p.conditions()
	return s
}

func (p *parser) delete() *Delete {
	s := &Delete{}
	if !p.at("from") {
		s.Targets = separated(p, ",", p.target)
	}
	p.expect("from")
	s.Table = p.tableName()
	if p.clause("using", "timestamp") {
		s.Using.Timestamp = p.markerOr(Integer, "an integer")
	}
	s.Where, s.If = p.where(), p.conditions()
	return s
}

func (p *parser) batch() *Batch {
	s := &Batch{}
	switch {
	case p.accept("unlogged"):
		s.Kind = UnloggedBatch
	case p.accept("counter"):
		s.Kind = CounterBatch
	}
	p.expect("batch")
	s.Using = p.using()
	for !p.clause("apply", "batch") {
		s.Statements = append(s.Statements, p.modification())
		p.accept(";")
	}
	return s
}

func (p *parser) using() (using Using) {
	for more := p.accept("using"); more; more = p.accept("and") {
		switch {
		case p.accept("timestamp"):
			using.Timestamp = p.markerOr(Integer, "an integer")
		case p.accept("ttl"):
			using.TTL = p.markerOr(Integer, "an integer")
		default:
			panic(p.noAlternative("TIMESTAMP or TTL"))
		}
	}
	return using
}

func (p *parser) target() Target {
	target := Target{Column: p.columnName()}
	switch {
	case p.accept("["):
		target.Key = p.term()
		p.expect("]")
	case p.accept("."):
		target.Field = p.name("a field name")
	}
	return target
}

func (t Target) isWholeColumn() bool { return t.Key == nil && t.Field == "" }

func (p *parser) assignment() Assignment {
	a := Assignment{Target: p.target()}
	switch {
	case !a.isWholeColumn():
		p.expect("=")
		a.Value = p.term()
	case p.accept("+="):
		a.Op, a.Value = Add, p.term()
	case p.accept("-="):
		a.Op, a.Value = Subtract, p.term()
	default:
		p.expect("=")
		a.Op, a.Value = p.newValue(a.Column)
	}
	return a
}

// newValue parses the right side of `column =`, which may name the column once.
func (p *parser) newValue(column string) (AssignOp, Term) {
	if !p.isColumn(p.tok) {
		value := p.term()
		if !p.accept("+") {
			return Set, value
		}
		if tok := p.next(); tok.text != column {
			p.fail(tok, "Only expressions of the form X = <value> + X are supported.")
		}
		return Prepend, value
	}
	operand, op, sign := p.next(), Add, "+"
	switch {
	case p.accept("+"):
	case p.accept("-"):
		op, sign = Subtract, "-"
	case p.tok.isLiteral(Integer) && p.tok.text[0] == '-': // c = c -1
	default:
		panic(p.noAlternative("'+' or '-' after a column's name"))
	}
	if operand.text != column {
		p.fail(operand, "Only expressions of the form X = X %s <value> are supported.", sign)
	}
	return op, p.term()
}

func (p *parser) conditions() If {
	if !p.accept("if") {
		return If{}
	}
	// EXISTS is not reserved: `IF exists = true` is a condition on a column.
	if next := p.after(p.tok); p.at("exists") && !next.is("in") && !next.is("contains") && (next.kind != symbolToken || next.is(";")) {
		p.next()
		return If{Exists: true}
	}
	return If{Conditions: separated(p, "and", p.condition)}
}

func (p *parser) condition() Condition {
	c := Condition{Target: p.target()}
	c.Op, c.Value, c.List = p.predicate(c.isWholeColumn())
	return c
}
