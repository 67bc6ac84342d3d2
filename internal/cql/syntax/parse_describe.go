package syntax

func (p *parser) describe() *Describe {
	s := p.describeSubject()
	s.Internals = p.clause("with", "internals")
	return s
}

func (p *parser) describeSubject() *Describe {
	switch {
	case p.clause("full", "schema"):
		return &Describe{Kind: DescribeSchema, Full: true}
	case p.accept("only", "keyspace"):
		return &Describe{Kind: DescribeKeyspace, Only: true, Name: p.optionalKeyspace()}
	case p.accept("keyspace"):
		return &Describe{Kind: DescribeKeyspace, Name: p.optionalKeyspace()}
	case p.acceptTable():
		return &Describe{Kind: DescribeTable, Name: p.tableName()}
	case p.accept("index"):
		return &Describe{Kind: DescribeIndex, Name: p.qualifiedName("an index name")}
	case p.clause("materialized", "view"):
		return &Describe{Kind: DescribeView, Name: p.tableName()}
	}
	// The remaining keywords are not reserved, so each may also be a name.
	next := p.after(p.tok)
	if kind, ok := describedGroup(p.tok); ok && !next.is(".") {
		p.next()
		return &Describe{Kind: kind}
	}
	switch {
	case !next.isName():
	case p.accept("type"):
		return &Describe{Kind: DescribeType, Name: p.userTypeName()}
	case p.accept("function"):
		return &Describe{Kind: DescribeFunction, Name: p.qualifiedName("a function name")}
	case p.accept("aggregate"):
		return &Describe{Kind: DescribeAggregate, Name: p.qualifiedName("an aggregate name")}
	}
	return &Describe{Kind: DescribeAny, Name: p.qualifiedName("something to describe")}
}

func describedGroup(tok token) (DescribeKind, bool) {
	switch {
	case tok.is("cluster"):
		return DescribeCluster, true
	case tok.is("schema"):
		return DescribeSchema, true
	case tok.is("keyspaces"):
		return DescribeKeyspaces, true
	case tok.is("tables") || tok.is("columnfamilies"):
		return DescribeTables, true
	case tok.is("types"):
		return DescribeTypes, true
	case tok.is("functions"):
		return DescribeFunctions, true
	case tok.is("aggregates"):
		return DescribeAggregates, true
	}
	return DescribeAny, false
}

func (p *parser) optionalKeyspace() Name {
	if !p.tok.isName() {
		return Name{}
	}
	return Name{Keyspace: p.keyspaceName()}
}
