package differential

import (
	"regexp"
	"slices"
	"strings"
)

// A difference is a statement that the servers answered differently.
type difference struct {
	table        *table
	statement    statement
	ours, theirs answer
}

func (d difference) matches(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(d.statement.text)
}

// theyRefuse reports whether Cassandra alone refused the statement, with one of these phrases.
func (d difference) theyRefuse(phrases ...string) bool {
	return refusedAlone(d.theirs, d.ours, phrases)
}

// weRefuse reports whether Anillo alone refused the statement, with one of these phrases.
func (d difference) weRefuse(phrases ...string) bool { return refusedAlone(d.ours, d.theirs, phrases) }

func refusedAlone(a, other answer, phrases []string) bool {
	return other.code == "" && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(a.message, p) })
}

// usesDescending reports whether the pattern matches with a descending column's name in place of its COLUMN.
func (d difference) usesDescending(pattern string) bool {
	return slices.ContainsFunc(d.table.descending, func(name string) bool { return d.matches(strings.ReplaceAll(pattern, "COLUMN", name)) })
}

// A known difference is one that is kept on purpose. docs/compatibility.md lists each.
type known struct {
	cause    string
	explains func(difference) bool
}

var knownDifferences = []known{
	{"Cassandra fails with an internal error", func(d difference) bool {
		return slices.Contains([]string{"ServerError", "ReadFailure", "WriteFailure"}, d.theirs.code) ||
			d.theyRefuse("Invalid value for the paging state")
	}},
	{"Cassandra mistakes the type of a descending clustering column", func(d difference) bool {
		return d.theyRefuse("none of its type signatures match", "but found argument") && d.usesDescending(`\(COLUMN\b`) ||
			d.theyRefuse("on non-collection column", "on non-map column") && d.usesDescending(`COLUMN CONTAINS`) ||
			d.ours.columns != d.theirs.columns && slices.Equal(d.ours.rows, d.theirs.rows) && d.usesDescending(`cast\(COLUMN`)
	}},
	{"Cassandra types min and max of a timeuuid as blob", func(d difference) bool {
		return d.ours.columns != d.theirs.columns &&
			strings.ReplaceAll(d.ours.columns, ") timeuuid", ") blob") == strings.ReplaceAll(d.theirs.columns, ") timeuuid", ") blob")
	}},
	{"Cassandra returns a collection that holds null", func(d difference) bool {
		return d.weRefuse("null is not supported inside collections") && d.matches(`AS boxed`)
	}},
	{"Cassandra sorts SELECT JSON over several partitions by its text", func(d difference) bool {
		return d.ours.code == d.theirs.code && d.matches(`^SELECT JSON .*p\d IN .* ORDER BY`)
	}},
	{"an empty IN ends the checks early", func(d difference) bool {
		return len(d.ours.rows)+len(d.theirs.rows) <= 1 && (d.ours.code == "") != (d.theirs.code == "") && d.matches(`^SELECT .* IN \(\)`)
	}},
	{"Cassandra checks a condition only if those before it held", func(d difference) bool {
		return d.weRefuse("Invalid comparison with", "Invalid 'unset' value in condition") && d.matches(` IF .* AND `)
	}},
}
