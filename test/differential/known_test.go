package differential

import (
	"regexp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

// A difference is a statement that the servers answered differently.
type difference struct {
	table        *table
	statement    statement
	ours, theirs answer
	// ask puts another statement to Cassandra.
	ask            func(statement) answer
	indexesDropped bool
}

// alikeUnpaged reports whether Cassandra gives our rows when it is asked for them all at once.
func (d *difference) alikeUnpaged() bool {
	s := d.statement
	s.pageSize = 0
	return d.statement.pageSize > 0 && d.ours.code == "" && !d.theyRefuse("Cannot page queries") && d.ours.equal(d.ask(s))
}

// alikeUnindexed reports whether Cassandra gives our answer by filtering. It drops the table's indexes there.
func (d *difference) alikeUnindexed() bool {
	s := d.statement
	if len(d.table.indexes) == 0 || s.writes || d.theirs.code != "" {
		return false
	}
	for _, c := range d.table.all() {
		d.ask(statement{text: "DROP INDEX IF EXISTS " + d.table.name + "_" + c.name + "_idx"})
	}
	d.indexesDropped = true
	s.text, s.pageSize = strings.TrimSuffix(s.text, " ALLOW FILTERING")+" ALLOW FILTERING", 0
	return d.ours.equal(d.ask(s))
}

func (d *difference) matches(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(d.statement.text)
}

// theyRefuse reports whether Cassandra's refusal, which Anillo does not share, has one of these phrases.
func (d *difference) theyRefuse(phrases ...string) bool {
	return refusedAlone(d.theirs, d.ours, phrases)
}

// weRefuse is theyRefuse the other way round.
func (d *difference) weRefuse(phrases ...string) bool { return refusedAlone(d.ours, d.theirs, phrases) }

func refusedAlone(a, other answer, phrases []string) bool {
	return other.code != a.code && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(a.message, p) })
}

func (d *difference) bothAnswer() bool {
	return d.ours.code == "" && d.theirs.code == "" && d.ours.columns == d.theirs.columns && d.ours.variables == d.theirs.variables
}

func (d *difference) sameShape() bool {
	return d.bothAnswer() && len(d.ours.rows) == len(d.theirs.rows)
}

// usesDescending reports whether the pattern matches with a descending column's name in place of its COLUMN.
func (d *difference) usesDescending(pattern string) bool {
	return slices.ContainsFunc(d.table.descending, func(name string) bool { return d.matches(strings.ReplaceAll(pattern, "COLUMN", name)) })
}

// rangesOverUnorderedIndex reports an inequality that Cassandra's 'sai' takes only because c descends.
func (d *difference) rangesOverUnorderedIndex(c column) bool {
	return slices.Contains([]schema.Kind{schema.KindText, schema.KindASCII, schema.KindBoolean, schema.KindUUID}, c.Kind) &&
		slices.Contains(d.table.descending, c.name) && slices.Contains(d.table.indexes, "("+c.name+") USING 'sai'") && d.matches(c.name+` [<>]`)
}

// slicesTwice reports whether the statement selects a slice of the map c, and another part of it.
func (d *difference) slicesTwice(c column) bool {
	return c.Kind == schema.KindMap && d.matches(`^SELECT .*`+c.name+`\[.*`+c.name+`\[.* FROM`) && d.matches(c.name+`\[.*\.\.`)
}

// ordersElement reports a condition that orders an element of c, a map whose keys and values differ in type.
func (d *difference) ordersElement(c column) bool {
	return c.Kind == schema.KindMap && c.Elems[0].String() != c.Elems[1].String() && d.matches(` IF .*`+c.name+`\[[^=]*\] [<>]`)
}

// testsIndexedMapTwice reports two relations on c, a map that has an index.
func (d *difference) testsIndexedMapTwice(c column) bool {
	return c.Kind == schema.KindMap && d.matches(`WHERE .*`+c.name+`( CONTAINS|\[).* AND `+c.name+`( CONTAINS|\[)`) &&
		slices.ContainsFunc(d.table.indexes, func(index string) bool { return strings.Contains(index, "("+c.name+")") })
}

// A known difference is one that is kept on purpose. docs/compatibility.md lists each.
type known struct {
	cause    string
	explains func(*difference) bool
}

var knownDifferences = []known{
	{"Cassandra's paged answer is not its unpaged one", (*difference).alikeUnpaged},
	{"Cassandra fails with an internal error", func(d *difference) bool {
		return slices.Contains([]string{"ServerError", "ReadFailure", "WriteFailure"}, d.theirs.code) ||
			d.theyRefuse("Invalid value for the paging state")
	}},
	{"Cassandra mistakes the type of a descending clustering column", func(d *difference) bool {
		return d.theyRefuse("none of its type signatures match", "but found argument") && d.usesDescending(`\(COLUMN\b`) ||
			d.theyRefuse("on non-collection column", "on non-map column") && d.usesDescending(`COLUMN CONTAINS`) ||
			d.ours.columns != d.theirs.columns && d.usesDescending(`cast\(COLUMN`) ||
			d.ours.code != d.theirs.code && slices.ContainsFunc(d.table.clustering, d.rangesOverUnorderedIndex)
	}},
	{"Cassandra types min and max of a timeuuid as blob", func(d *difference) bool {
		return d.ours.columns != d.theirs.columns &&
			strings.ReplaceAll(d.ours.columns, ") timeuuid", ") blob") == strings.ReplaceAll(d.theirs.columns, ") timeuuid", ") blob")
	}},
	{"Cassandra types a negated counter as counter", func(d *difference) bool {
		return d.table.counters && d.ours.columns != d.theirs.columns && slices.Equal(d.ours.rows, d.theirs.rows) && d.matches(` -[sv]\d`)
	}},
	{"Cassandra converts between integers and decimals by way of a double or a long", func(d *difference) bool {
		return d.sameShape() && slices.ContainsFunc(d.table.all(), func(c column) bool {
			inArithmetic := regexp.MustCompile(`(` + c.name + ` [-+*/%] \S+|[-+*/%] ` + c.name + `) decimal`).MatchString(d.ours.columns)
			return c.Kind == schema.KindDecimal && d.matches(`cast\(`+c.name+` AS varint`) ||
				(c.Kind == schema.KindBigint || c.Kind == schema.KindCounter) && inArithmetic
		})
	}},
	{"Cassandra filters a static collection by its deleted elements too", func(d *difference) bool {
		return d.bothAnswer() && d.matches(`WHERE .*\bs\d( CONTAINS|\[)`) && (len(d.ours.rows) < len(d.theirs.rows) || d.matches(`LIMIT|\(.*FROM`))
	}},
	{"Cassandra empties the values of a map that is sliced twice", func(d *difference) bool {
		return d.sameShape() && slices.ContainsFunc(d.table.all(), d.slicesTwice)
	}},
	{"Cassandra orders a map's value by the type of its keys", func(d *difference) bool {
		return d.ours.code == "" && d.theirs.code == "" && slices.ContainsFunc(d.table.all(), d.ordersElement)
	}},
	{"Cassandra takes one index of a map to serve all relations on it", func(d *difference) bool {
		return d.weRefuse("ALLOW FILTERING") && slices.ContainsFunc(d.table.all(), d.testsIndexedMapTwice)
	}},
	{"a token range that wraps round, beside a partition key", func(d *difference) bool {
		return d.bothAnswer() && d.matches(`WHERE token.* <.* AND p\d (=|IN)`)
	}},
	{"Cassandra refuses a multi-column relation beside an index", func(d *difference) bool {
		return d.theyRefuse("Multi-column slice restrictions cannot be used for filtering", "Multicolumn IN filters are not supported") ||
			d.matches(`AND \(c\d`) && d.theyRefuse("Select on indexed columns and with IN clause", "ORDER BY with 2ndary indexes") ||
			len(d.table.indexes) > 0 && d.matches(`AND \(c\d[^)]*\) [<>]|WHERE \(c\d[^)]*\) [<>]`) && d.theyRefuse("ALLOW FILTERING")
	}},
	{"Cassandra's 'sai' takes no blob", func(d *difference) bool { return d.theyRefuse("Unsupported type: blob") }},
	{"Cassandra checks a list index whose value is unset", func(d *difference) bool {
		return d.theyRefuse("on a list which is null", "out of bound") && strings.Contains(d.statement.String(), "] = /*bound*/unset")
	}},
	{"Cassandra returns a collection that holds null", func(d *difference) bool {
		return d.weRefuse("null is not supported inside collections") && d.matches(`AS boxed`)
	}},
	{"Cassandra sorts SELECT JSON over several partitions by its text", func(d *difference) bool {
		return d.ours.code == d.theirs.code && d.matches(`^SELECT JSON .*p\d IN .* ORDER BY`)
	}},
	{"restrictions that no row can meet end the checks early", func(d *difference) bool {
		return len(d.ours.rows)+len(d.theirs.rows) <= 1 &&
			(d.matches(`^SELECT .* IN \(\)`) && (d.ours.code == "") != (d.theirs.code == "") ||
				d.matches(`c\d\)? >.* AND \(?c\d.* <`) && d.theyRefuse("Cannot page queries", "ORDER BY with 2ndary indexes"))
	}},
	{"Cassandra checks a condition only if those before it held", func(d *difference) bool {
		return d.weRefuse("Invalid comparison with", "Invalid 'unset' value in condition") && d.matches(` IF .* AND `)
	}},
	{"Cassandra's index does not find what its filtering does", (*difference).alikeUnindexed},
}
