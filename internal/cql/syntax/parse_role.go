package syntax

import "strings"

func (p *parser) roleName() string {
	if p.tok.isLiteral(String) {
		return p.next().text
	}
	return p.name("a role name")
}

// userName parses the name of the older USER statements, which keeps its case.
func (p *parser) userName() string {
	switch tok := p.tok; {
	case tok.kind == quotedToken:
		p.fail(tok, "Quoted strings are not supported for user names and USER is deprecated, please use ROLE")
	case tok.isName():
		p.next()
		return p.src[tok.start:tok.end]
	}
	return p.literal(String, "a user name")
}

func (p *parser) userOptions() (options RoleOptions) {
	if p.accept("with") {
		if p.accept("hashed", "password") {
			options.HashedPassword = new(p.stringLiteral())
		} else {
			p.expect("password")
			options.Password = new(p.stringLiteral())
		}
	}
	if p.at("superuser") || p.at("nosuperuser") {
		options.Superuser = new(p.next().is("superuser"))
	}
	return options
}

func (p *parser) roleOptions() (options RoleOptions) {
	seen := map[string]bool{}
	for more := p.accept("with"); more; more = p.accept("and") {
		tok := p.tok
		option := p.roleOption(&options)
		if seen[option] {
			p.fail(tok, "Multiple definition for property '%s'", option)
		}
		seen[option] = true
		if options.Password != nil && options.HashedPassword != nil {
			p.fail(tok, "Options 'password' and 'hashed password' are mutually exclusive")
		}
	}
	return options
}

// roleOption parses one option and returns its name.
func (p *parser) roleOption(options *RoleOptions) string {
	boolean := func() *bool { return new(p.literal(Boolean, "true or false") == "true") }
	switch {
	case p.clause("password", "="):
		options.Password = new(p.stringLiteral())
		return "PASSWORD"
	case p.clause("hashed", "password", "="):
		options.HashedPassword = new(p.stringLiteral())
		return "HASHED_PASSWORD"
	case p.clause("superuser", "="):
		options.Superuser = boolean()
		return "SUPERUSER"
	case p.clause("login", "="):
		options.Login = boolean()
		return "LOGIN"
	case p.clause("options", "="):
		options.Options = p.propertyMap()
		return "OPTIONS"
	case p.accept("access", "to"):
		options.Datacenters = p.access("datacenters")
		return "ACCESS TO"
	case p.accept("access", "from"):
		options.CIDRs = p.access("cidrs")
		return "ACCESS FROM"
	}
	panic(p.noAlternative("PASSWORD, HASHED PASSWORD, SUPERUSER, LOGIN, OPTIONS or ACCESS"))
}

func (p *parser) access(noun string) *Access {
	if p.clause("all", noun) {
		return &Access{All: true}
	}
	p.expect(noun, "{")
	access := &Access{Names: separated(p, ",", p.stringLiteral)}
	p.expect("}")
	return access
}

// grant parses what follows GRANT or REVOKE.
func (p *parser) grant(revoke bool) Statement {
	preposition := "to"
	if revoke {
		preposition = "from"
	}
	if p.after(p.tok).is(preposition) {
		s := &GrantRole{Revoke: revoke, Role: p.roleName()}
		p.expect(preposition)
		s.Grantee = p.roleName()
		return s
	}
	s := &GrantPermissions{Revoke: revoke, Permissions: p.permissions()}
	p.expect("on")
	s.Resource = p.resource()
	p.expect(preposition)
	s.Role = p.roleName()
	return s
}

func (p *parser) permissions() []string {
	if p.accept("all") {
		p.accept("permissions")
		return nil
	}
	return separated(p, ",", func() string {
		if p.tok.kind != wordToken || !isPermission(p.tok.text) {
			panic(p.noAlternative("a permission"))
		}
		permission := strings.ToUpper(p.next().text)
		p.accept("permission")
		return permission
	})
}

func (p *parser) resource() Resource {
	switch {
	case p.accept("all", "keyspaces"):
		return Resource{Kind: AllKeyspaces}
	case p.accept("keyspace"):
		return Resource{Kind: KeyspaceResource, Name: Name{Keyspace: p.keyspaceName()}}
	case p.accept("all", "tables"):
		p.expect("in", "keyspace")
		return Resource{Kind: AllTables, Name: Name{Keyspace: p.keyspaceName()}}
	case p.accept("all", "roles"):
		return Resource{Kind: AllRoles}
	case p.accept("all", "functions", "in", "keyspace"):
		return Resource{Kind: AllFunctions, Name: Name{Keyspace: p.keyspaceName()}}
	case p.accept("all", "functions"):
		return Resource{Kind: AllFunctions}
	case p.accept("all", "mbeans"):
		return Resource{Kind: MBeanResource}
	}
	// The remaining keywords are not reserved, so each may also be a table's name.
	next := p.after(p.tok)
	switch {
	case !next.isName() && !next.isLiteral(String):
	case p.accept("role"):
		return Resource{Kind: RoleResource, Name: Name{Name: p.roleName()}}
	case p.accept("function"):
		return Resource{Kind: FunctionResource, Name: p.functionSignature()}
	case p.accept("mbean") || p.accept("mbeans"):
		return Resource{Kind: MBeanResource, Name: Name{Name: p.stringLiteral()}}
	}
	p.acceptTable()
	return Resource{Kind: TableResource, Name: p.tableName()}
}

func (p *parser) list() Statement {
	switch {
	case p.accept("users"):
		return &ListRoles{Users: true}
	case p.accept("roles"):
		return &ListRoles{Of: p.ofRole(), NoRecursive: p.accept("norecursive")}
	}
	s := &ListPermissions{Permissions: p.permissions()}
	if p.accept("on") {
		s.Resource = new(p.resource())
	}
	s.Of, s.NoRecursive = p.ofRole(), p.accept("norecursive")
	return s
}

func (p *parser) ofRole() string {
	if !p.accept("of") {
		return ""
	}
	return p.roleName()
}
