package modify

import (
	"math"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// maxTTL is twenty years, in seconds.
const maxTTL = 20 * 365 * 24 * 60 * 60

// using is a USING clause. Either term may be nil.
type using struct{ timestampTerm, ttlTerm term.Term }

func prepareUsing(scope *statement.Scope, table *schema.Table, clause syntax.Using) (u using, err error) {
	prepare := func(t syntax.Term, name string, typ *schema.Type) (prepared term.Term) {
		if t != nil && err == nil {
			prepared, err = term.Prepare(scope, t, term.For(table, &schema.Column{Name: name, Type: typ}))
		}
		return prepared
	}
	u.timestampTerm = prepare(clause.Timestamp, "[timestamp]", schema.Bigint)
	u.ttlTerm = prepare(clause.TTL, "[ttl]", schema.Int)
	return u, err
}

func (u using) timestamp(req *statement.Request, fallback int64) (int64, error) {
	timestamp := fallback
	if u.timestampTerm != nil {
		switch v, err := u.timestampTerm.Eval(req); {
		case err != nil:
			return 0, err
		case value.IsUnset(v):
		case len(v) == 0:
			return 0, cqlerr.Invalid("Invalid null value of timestamp")
		default:
			timestamp = schema.Int64(v)
		}
	}
	// Assigning a collection writes a tombstone one microsecond earlier.
	if timestamp == math.MinInt64 {
		return 0, cqlerr.Invalid("Out of bound timestamp, must be in [%d, %d]", int64(math.MinInt64+1), int64(math.MaxInt64))
	}
	return timestamp, nil
}

// ttl returns the time to live in seconds. Null, like zero, is for ever.
func (u using) ttl(req *statement.Request, table *schema.Table) (int64, error) {
	if u.ttlTerm == nil {
		return table.Options.DefaultTTL, nil
	}
	v, err := u.ttlTerm.Eval(req)
	switch ttl := schema.Int64(v); {
	case err != nil:
		return 0, err
	case value.IsUnset(v):
		return table.Options.DefaultTTL, nil
	case ttl < 0:
		return 0, cqlerr.Invalid("A TTL must be greater or equal to 0, but was %d", ttl)
	case ttl > maxTTL:
		return 0, cqlerr.Invalid("ttl is too large. requested (%d) maximum (%d)", ttl, maxTTL)
	default:
		return ttl, nil
	}
}
