package draft

import (
	"errors"
	"regexp"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight/advice"
)

// A Place is where a statement begins.
type Place struct {
	File string
	Line int
}

// refusals are the statements that the server would not take.
type refusals struct {
	list []advice.Refusal
	// missing has, for each name that a refused statement would have defined, that statement's index in list.
	missing map[string]int
}

var (
	identifier = regexp.MustCompile(`\w+`)
	// defined finds the name that a statement brings about, whether or not it parses.
	defined = regexp.MustCompile(`(?i)^(?:CREATE (?:OR REPLACE )?(?:MATERIALIZED VIEW|FUNCTION|AGGREGATE|TRIGGER|TABLE|COLUMNFAMILY|TYPE|KEYSPACE|SCHEMA|(?:CUSTOM )?INDEX)` +
		`|ALTER (?:TABLE|TYPE) \S+ ADD) \(? ?(?:IF NOT EXISTS )?(?:"?\w+"?\.)?"?(\w+)`)
)

// add reports a statement, unless it fails only for want of an earlier one.
func (r *refusals) add(at Place, text string, err error) {
	cause, found := r.causeOf(err)
	if found {
		r.list[cause].Dependents++
	} else {
		cause = r.report(at, err, !isForeign(text, err))
	}
	if match := defined.FindStringSubmatch(syntax.OneLine(text)); match != nil && !cqlerr.Is(err, cqlerr.CodeAlreadyExists) {
		r.lose(match[1], cause)
	}
}

func (r *refusals) report(at Place, err error, mistake bool) (index int) {
	reason := err.Error()
	if e, ok := errors.AsType[*syntax.Error](err); ok && !e.Invalid {
		// The parser counts from the statement's start, and two line numbers would disagree.
		at.Line += e.Line - 1
		reason = e.Message
	}
	r.list = append(r.list, advice.Refusal{File: at.File, Line: at.Line, Reason: reason, Mistake: mistake})
	return len(r.list) - 1
}

func (r *refusals) lose(name string, cause int) {
	if r.missing == nil {
		r.missing = map[string]int{}
	}
	r.missing[strings.ToLower(name)] = cause
}

// absent finds the name in an error that says something is not there.
var absent = regexp.MustCompile(`(?i)(?:Unknown (?:function|type|field)|Undefined column name|unconfigured table) ['"]?([\w.]+)` +
	`|([\w.]+)['"]? (?:does not|doesn't) exist|Column (\w+) was not found`)

// causeOf returns the refusal that has left missing what an error asks for.
func (r *refusals) causeOf(err error) (index int, found bool) {
	if match := absent.FindStringSubmatch(err.Error()); match != nil {
		for _, name := range identifier.FindAllString(strings.Join(match[1:], " "), -1) {
			if index, found := r.missing[strings.ToLower(name)]; found {
				return index, true
			}
		}
	}
	return 0, false
}
