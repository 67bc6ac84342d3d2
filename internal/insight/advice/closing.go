package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
)

// How a finding comes to go: by what follows its fix, or by a waiver.

// A remedy is the kind of change that a fix makes.
type remedy int

const (
	inPlace     remedy = iota // the fix is all that it takes
	newTable                  // replaces the table
	newQuery                  // replaces a query, which then reads another table or index
	newRequests               // changes what the application sends
)

// forgetting says when requests that have stopped no longer count.
const forgetting = "The finding goes within two hours of the last such request."

func (t *table) afterwards(r remedy) string {
	gone := forgetting
	if !t.in.Live {
		gone = "The finding goes when the statement in the file is changed."
	}
	switch r {
	case newTable:
		return fmt.Sprintf("The finding stays for as long as this table does. Move the application and the rows to the new one, then DROP TABLE %s;", t.cqlName())
	case newQuery:
		return "Fill the new table from the rows that this one has, and change the query. " + gone
	case newRequests:
		return gone
	case inPlace:
	}
	return ""
}

// waiver returns the statement that waives a rule, and keeps what the table's comment says.
func (t *table) waiver(rule string) string {
	comment := "waive " + rule + ": REASON"
	if t.Options.Comment != "" {
		comment = t.Options.Comment + "; " + comment
	}
	return fmt.Sprintf("ALTER TABLE %s WITH comment = %s;", t.cqlName(), syntax.QuoteString(comment))
}

// waiverPattern matches "waive RULE: REASON". A reason ends at a semicolon or with its line.
var waiverPattern = regexp.MustCompile(`(?m)\b[Ww]aive +([a-z-]+) *(?::([^;\n]*)|;|$)`)

// waivers returns the reason for each rule that a table waives, and notes those without effect.
func (r *Report) waivers(t *table) map[string]string {
	reasons := map[string]string{}
	for _, match := range waiverPattern.FindAllStringSubmatch(t.Options.Comment, -1) {
		name, reason := match[1], strings.TrimSpace(match[2])
		switch {
		case !slices.ContainsFunc(tableRules, func(rule tableRule) bool { return rule.name == name }):
			r.Note("The comment of %s waives %s, which is not a rule about tables.", t, name)
		case reason == "":
			r.Note("The comment of %s gives no reason, so it waives nothing. Write 'waive %s: REASON'.", t, name)
		default:
			reasons[name] = reason
		}
	}
	return reasons
}
