package partiql

import "strings"

// clauses are the parts of a statement as they were written. Any may be absent.
type clauses struct {
	first   token
	kind    Kind
	source  *node // the table, or the table and an index
	aliased bool  // the source or a column has been given a name
	where   *node

	columns []*node
	order   []ordering
	limit   *node

	value       *node // of an INSERT; nil if it has anything but VALUE
	assignments []assignment
	returning   Returning
}

type ordering struct {
	by         *node
	descending bool
}

// An assignment with no value removes its target.
type assignment struct{ target, value *node }

// statement returns nil if no statement starts here.
func (p *parser) statement() *clauses {
	c := &clauses{first: p.peek()}
	switch {
	case p.accept("select"):
		p.selection(c)
	case p.accept("insert"):
		p.insertion(c)
	case p.accept("update"):
		c.source = p.target()
		p.alias(c)
		p.assignments(c)
		p.where(c)
		p.returning(c)
	case p.accept("from"): // an UPDATE, with its clauses in another order
		c.source = p.expression()
		p.alias(c)
		p.where(c)
		p.assignments(c)
		p.returning(c)
	case p.accept("delete"):
		c.kind = Delete
		p.expect("from")
		c.source = p.target()
		p.alias(c)
		p.where(c)
		p.returning(c)
	default:
		return nil
	}
	return c
}

func (p *parser) selection(c *clauses) {
	c.kind = Select
	if !p.accept("*") {
		p.each(func() {
			c.columns = append(c.columns, p.expression())
			p.alias(c)
		})
	}
	p.expect("from")
	c.source = p.expression()
	p.alias(c)
	p.where(c)
	if p.accept("order") {
		p.expect("by")
		p.each(func() {
			by := p.expression()
			c.order = append(c.order, ordering{by, !p.accept("asc") && p.accept("desc")})
		})
	}
	if p.accept("limit") {
		c.limit = p.expression()
	}
}

func (p *parser) insertion(c *clauses) {
	c.kind = Insert
	p.expect("into")
	c.source = p.target()
	if p.accept("value") {
		c.value = p.expression()
		return
	}
	p.accept("values")
	p.each(func() { p.expression() })
}

// target parses what a statement or an assignment writes to.
func (p *parser) target() *node {
	if p.peek().kind != nameToken {
		p.fail("Expected identifier for simple path")
	}
	return p.steps(&node{kind: nameNode, token: p.advance()})
}

func (p *parser) alias(c *clauses) {
	for _, word := range []string{"as", "at", "by"} {
		introduced := p.accept(word)
		switch {
		case p.peek().kind == nameToken && (introduced || word == "as"):
			p.advance()
			c.aliased = true
		case introduced:
			p.fail("Expected identifier for " + strings.ToUpper(word) + "-alias")
		}
	}
}

func (p *parser) where(c *clauses) {
	if p.accept("where") {
		c.where = p.expression()
	}
}

func (p *parser) assignments(c *clauses) {
	c.kind = Update
	for p.at("set") || p.at("remove") {
		set := p.advance().is("set")
		p.each(func() {
			a := assignment{target: p.target()}
			if set {
				p.expect("=")
				a.value = p.expression()
			}
			c.assignments = append(c.assignments, a)
		})
	}
	if c.assignments == nil {
		p.fail("Expected data manipulation")
	}
}

func (p *parser) returning(c *clauses) {
	if !p.accept("returning") {
		return
	}
	for _, r := range []Returning{AllOld, AllNew, ModifiedOld, ModifiedNew} {
		if p.accept(strings.Fields(strings.ToLower(string(r)))...) {
			c.returning = r
			return
		}
	}
	p.fail("Expected ( MODIFIED | ALL ) ( NEW | OLD ) * after RETURNING")
}
