package syntax

import "slices"

func (p *parser) acceptKeyspace() bool { return p.accept("keyspace") || p.accept("schema") }

func (p *parser) keyspaceName() string {
	if p.at("?") {
		p.fail(p.tok, "Bind variables cannot be used for keyspace names")
	}
	return p.name("a keyspace name")
}

func (p *parser) create() Statement {
	switch {
	case p.acceptKeyspace():
		return &CreateKeyspace{IfNotExists: p.ifNotExists(), Keyspace: p.keyspaceName(), Properties: p.with()}
	case p.acceptTable():
		return p.createTable()
	case p.accept("type"):
		return p.createType()
	case p.accept("index"):
		return p.createIndex(false)
	case p.clause("custom", "index"):
		return p.createIndex(true)
	case p.accept("role"):
		return &CreateRole{IfNotExists: p.ifNotExists(), Role: p.roleName(), Options: p.roleOptions()}
	case p.accept("user"):
		s := &CreateRole{IfNotExists: p.ifNotExists(), Role: p.userName(), Options: p.userOptions()}
		s.Options.Login = new(true)
		return s
	case p.at("materialized"):
		p.refuse("Materialized views")
	case p.at("trigger"):
		p.refuse("Triggers")
	case p.clause("or", "replace") || p.at("function") || p.at("aggregate"):
		p.refuse("User-defined functions and aggregates")
	}
	panic(p.noAlternative("KEYSPACE, TABLE, TYPE, INDEX, ROLE or USER"))
}

func (p *parser) alter() Statement {
	switch {
	case p.acceptKeyspace():
		return &AlterKeyspace{IfExists: p.ifExists(), Keyspace: p.keyspaceName(), Properties: p.with()}
	case p.acceptTable():
		return &AlterTable{IfExists: p.ifExists(), Table: p.tableName(), Change: p.tableChange()}
	case p.accept("type"):
		return &AlterType{IfExists: p.ifExists(), Type: p.userTypeName(), Change: p.typeChange()}
	case p.accept("role"):
		return &AlterRole{IfExists: p.ifExists(), Role: p.roleName(), Options: p.roleOptions()}
	case p.accept("user"):
		return &AlterRole{IfExists: p.ifExists(), Role: p.userName(), Options: p.userOptions()}
	case p.at("materialized"):
		p.refuse("Materialized views")
	}
	panic(p.noAlternative("KEYSPACE, TABLE, TYPE, ROLE or USER"))
}

func (p *parser) drop() Statement {
	switch {
	case p.acceptKeyspace():
		return &DropKeyspace{IfExists: p.ifExists(), Keyspace: p.keyspaceName()}
	case p.acceptTable():
		return &DropTable{IfExists: p.ifExists(), Table: p.tableName()}
	case p.accept("type"):
		return &DropType{IfExists: p.ifExists(), Type: p.userTypeName()}
	case p.accept("index"):
		return &DropIndex{IfExists: p.ifExists(), Index: p.qualifiedName("an index name")}
	case p.accept("role"):
		return &DropRole{IfExists: p.ifExists(), Role: p.roleName()}
	case p.accept("user"):
		return &DropRole{IfExists: p.ifExists(), Role: p.userName()}
	case p.clause("materialized", "view"):
		return &DropAbsent{Kind: "Materialized view", IfExists: p.ifExists(), Name: p.tableName()}
	case p.accept("function"):
		return &DropAbsent{Kind: "Function", IfExists: p.ifExists(), Name: p.functionSignature()}
	case p.accept("aggregate"):
		return &DropAbsent{Kind: "Aggregate", IfExists: p.ifExists(), Name: p.functionSignature()}
	case p.accept("trigger"):
		s := &DropAbsent{Kind: "Trigger", IfExists: p.ifExists(), Name: Name{Name: p.name("a trigger name")}}
		p.expect("on")
		s.Name.Keyspace = p.tableName().Keyspace
		return s
	case p.at("identity"):
		p.refuse("Certificate identities")
	}
	panic(p.noAlternative("KEYSPACE, TABLE, TYPE, INDEX, ROLE or USER"))
}

// functionSignature parses a function's name and passes over its argument types.
func (p *parser) functionSignature() Name {
	name := p.qualifiedName("a function name")
	if p.accept("(") {
		until(p, ")", p.dataType)
	}
	return name
}

func (p *parser) createTable() *CreateTable {
	s := &CreateTable{IfNotExists: p.ifNotExists(), Table: p.tableName()}
	p.expect("(")
	p.tableElement(s)
	for p.accept(",") {
		if !p.at(",") && !p.at(")") {
			p.tableElement(s)
		}
	}
	p.expect(")")
	for more := p.accept("with"); more; more = p.accept("and") {
		switch {
		case p.accept("compact", "storage"):
			s.CompactStorage = true
		case p.accept("clustering", "order"):
			p.expect("by")
			s.ClusteringOrder = append(s.ClusteringOrder, parenthesized(p, p.clusteringOrder)...)
		default:
			s.Properties = p.property(s.Properties)
		}
	}
	return s
}

func (p *parser) tableElement(s *CreateTable) {
	if p.clause("primary", "key") {
		s.PrimaryKeys = append(s.PrimaryKeys, p.primaryKey())
		return
	}
	column := p.columnDefinition()
	s.Columns = append(s.Columns, column)
	if p.clause("primary", "key") {
		s.PrimaryKeys = append(s.PrimaryKeys, PrimaryKey{Partition: []string{column.Name}})
	}
}

func (p *parser) columnDefinition() ColumnDefinition {
	return ColumnDefinition{Name: p.columnName(), Type: p.dataType(), Static: p.accept("static"), Mask: p.mask()}
}

func (p *parser) mask() *Call {
	if !p.clause("masked", "with") {
		return nil
	}
	if p.accept("default") {
		return &Call{Name: Name{Name: "mask_default"}}
	}
	return p.functionCall()
}

func (p *parser) primaryKey() (key PrimaryKey) {
	p.expect("(")
	if p.at("(") {
		key.Partition = parenthesized(p, p.columnName)
	} else {
		key.Partition = []string{p.columnName()}
	}
	if p.accept(",") {
		key.Clustering = separated(p, ",", p.columnName)
	}
	p.expect(")")
	return key
}

func (p *parser) clusteringOrder() Ordering {
	order := Ordering{Column: p.columnName(), Descending: p.accept("desc")}
	if !order.Descending && !p.accept("asc") {
		p.mismatch("ASC or DESC")
	}
	return order
}

func (p *parser) with() (properties []Property) {
	p.expect("with")
	for more := true; more; more = p.accept("and") {
		properties = p.property(properties)
	}
	return properties
}

// property parses one property and appends it to those before it.
func (p *parser) property(before []Property) []Property {
	tok := p.tok
	if len(before) == maxProperties {
		p.fail(tok, "a WITH clause may have at most %d properties", maxProperties)
	}
	property := Property{Name: p.name("a property name")}
	if slices.ContainsFunc(before, func(other Property) bool { return other.Name == property.Name }) {
		p.fail(tok, "Multiple definitions for property '%s'", property.Name)
	}
	p.expect("=")
	if p.at("{") {
		property.Map = p.propertyMap()
	} else {
		property.Value = p.constantText("a constant or a map")
	}
	return append(before, property)
}

func (p *parser) propertyMap() map[string]string {
	entries := map[string]string{}
	p.expect("{")
	until(p, "}", func() string {
		tok := p.tok
		key := p.constantText("a property's name in single quotes")
		if _, repeated := entries[key]; repeated {
			p.fail(tok, "Multiple definition for property %s", key)
		}
		p.expect(":")
		entries[key] = p.constantText("a constant as the value of " + key)
		return key
	})
	return entries
}

func (p *parser) constantText(what string) string {
	if p.tok.kind != literalToken {
		panic(p.noAlternative(what))
	}
	return p.next().text
}

func (p *parser) tableChange() Alteration {
	switch {
	case p.accept("add"):
		return &AddColumns{IfNotExists: p.ifNotExists(), Columns: oneOrParenthesized(p, p.columnDefinition)}
	case p.accept("drop", "compact", "storage"):
		return &DropCompactStorage{}
	case p.accept("drop"):
		change := &DropColumns{IfExists: p.ifExists(), Columns: oneOrParenthesized(p, p.columnName)}
		if p.clause("using", "timestamp") {
			change.Timestamp = new(p.integer(64))
		}
		return change
	case p.accept("rename"):
		return p.renames()
	case p.accept("alter"):
		return p.columnChange()
	case p.at("with"):
		return &SetProperties{Properties: p.with()}
	}
	panic(p.noAlternative("ADD, DROP, RENAME, ALTER or WITH"))
}

func oneOrParenthesized[T any](p *parser, item func() T) []T {
	if p.at("(") {
		return parenthesized(p, item)
	}
	return []T{item()}
}

func (p *parser) columnChange() Alteration {
	ifExists, column := p.ifExists(), p.columnName()
	switch {
	case p.accept("type"):
		return &ChangeType{Column: column, Type: p.dataType()}
	case p.at("masked") || p.clause("drop", "masked"):
		return &ChangeMask{IfExists: ifExists, Column: column, Mask: p.mask()}
	}
	panic(p.noAlternative("TYPE, MASKED WITH or DROP MASKED"))
}

func (p *parser) renames() *RenameColumns {
	change := &RenameColumns{IfExists: p.ifExists()}
	change.To = separated(p, "and", func() string {
		change.From = append(change.From, p.columnName())
		p.expect("to")
		return p.columnName()
	})
	return change
}

func (p *parser) createType() *CreateType {
	s := &CreateType{IfNotExists: p.ifNotExists(), Type: p.userTypeName()}
	p.expect("(")
	s.Fields = []ColumnDefinition{p.fieldDefinition()}
	for p.accept(",") {
		if !p.at(",") && !p.at(")") {
			s.Fields = append(s.Fields, p.fieldDefinition())
		}
	}
	p.expect(")")
	return s
}

func (p *parser) fieldDefinition() ColumnDefinition {
	return ColumnDefinition{Name: p.name("a field name"), Type: p.dataType()}
}

func (p *parser) typeChange() Alteration {
	switch {
	case p.accept("add"):
		return &AddColumns{IfNotExists: p.ifNotExists(), Columns: []ColumnDefinition{p.fieldDefinition()}}
	case p.accept("rename"):
		return p.renames()
	case p.accept("alter"):
		field := p.name("a field name")
		p.expect("type")
		return &ChangeType{Column: field, Type: p.dataType()}
	}
	panic(p.noAlternative("ADD, RENAME or ALTER"))
}

func (p *parser) createIndex(custom bool) *CreateIndex {
	s := &CreateIndex{Custom: custom, IfNotExists: p.ifNotExists()}
	if !p.at("on") {
		s.Name = p.name("an index name")
	}
	p.expect("on")
	s.Table = p.tableName()
	p.expect("(")
	s.Targets = until(p, ")", p.indexTarget)
	if p.accept("using") {
		s.Class = p.stringLiteral()
	}
	if p.at("with") {
		s.Properties = p.with()
	}
	return s
}

func (p *parser) indexTarget() IndexTarget {
	for i, word := range [...]string{"values", "keys", "entries", "full"} {
		if p.accept(word, "(") {
			target := IndexTarget{Column: p.columnName(), Part: IndexValues + IndexPart(i)}
			p.expect(")")
			return target
		}
	}
	return IndexTarget{Column: p.columnName()}
}
