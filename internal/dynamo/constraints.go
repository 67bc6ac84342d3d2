package dynamo

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	minNameLength = catalog.MinNameLength
	maxNameLength = catalog.MaxNameLength
	unbounded     = math.MaxInt
	// maxQuoted is how much of an offending value an error repeats.
	maxQuoted = 1024
	// maxViolations is how many an error lists, so that it cannot dwarf its request.
	maxViolations = 100
)

// constraints gathers violations of the API's model. AWS reports these all
// together, before it looks at what a request means.
type constraints []string

// full reports that there is no use in looking at more members of a list.
func (v constraints) full() bool { return len(v) >= maxViolations }

func (v *constraints) violated(value any, field, rule string) {
	v.failed(value, field, "Member must "+rule)
}

func (v *constraints) failed(value any, field, constraint string) {
	if v.full() {
		return
	}
	shown := fmt.Sprintf(" '%.*s'", maxQuoted, fmt.Sprint(value))
	if value == nil {
		shown = " null"
	} else if unicode.IsUpper(rune(field[0])) { // AWS's newer validators keep a field's case and omit its value
		shown = ""
	}
	*v = append(*v, fmt.Sprintf("Value%s at '%s' failed to satisfy constraint: %s", shown, field, constraint))
}

func (v constraints) err() error {
	switch len(v) {
	case 0:
		return nil
	case 1:
		return fault.Invalid("1 validation error detected: %s", v[0])
	}
	return fault.Invalid("%d validation errors detected: %s", len(v), strings.Join(v, "; "))
}

func (v *constraints) required(field string, present bool) bool {
	if !present {
		v.violated(nil, field, "not be null")
	}
	return present
}

// oneOf allows the empty value, which stands for an absent one.
func (v *constraints) oneOf(field, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		v.violated(value, field, "satisfy enum value set: ["+strings.Join(allowed, ", ")+"]")
	}
}

func (v *constraints) capacityReport(value string) {
	v.oneOf("returnConsumedCapacity", value, "INDEXES", "TOTAL", "NONE")
}

func (v *constraints) collectionReport(value string) {
	v.oneOf("returnItemCollectionMetrics", value, "SIZE", "NONE")
}

// failureReport checks the member of the structure at a path, which is empty or ends in a dot.
func (v *constraints) failureReport(at, value string) {
	v.oneOf(at+"returnValuesOnConditionCheckFailure", value, returnAllOld, returnNone)
}

func (v *constraints) between(field string, value *int, least, most int) {
	switch {
	case value == nil:
	case *value < least:
		v.violated(*value, field, fmt.Sprint("have value greater than or equal to ", least))
	case *value > most:
		v.violated(*value, field, fmt.Sprint("have value less than or equal to ", most))
	}
}

func (v *constraints) length(field string, shown any, n, least, most int) {
	switch {
	case n < least:
		v.violated(shown, field, fmt.Sprint("have length greater than or equal to ", least))
	case n > most:
		v.violated(shown, field, fmt.Sprint("have length less than or equal to ", most))
	}
}

// count checks a required list or map.
func (v *constraints) count(field string, present bool, n, least, most int) {
	if v.required(field, present) && (n < least || n > most) {
		v.length(field, "["+strings.Repeat("...", min(n, 1))+"]", n, least, most)
	}
}

// name checks an optional name, which AWS measures in characters.
func (v *constraints) name(field string, name *string) {
	if name != nil {
		v.measuredName(field, *name, utf8.RuneCountInString(*name))
	}
}

const namePatternRule = "satisfy regular expression pattern: [a-zA-Z0-9_.-]+"

func (v *constraints) namePattern(field, name string) {
	if !catalog.OnlyNameRunes(name) {
		v.violated(name, field, namePatternRule)
	}
}

func (v *constraints) measuredName(field, name string, length int) {
	if name == "" {
		v.length(field, "", 0, 1, maxNameLength)
		return
	}
	if length > maxNameLength {
		v.length(field, name, length, minNameLength, maxNameLength)
	}
	v.namePattern(field, name)
	if length < minNameLength {
		v.length(field, name, length, minNameLength, maxNameLength)
	}
}

// utf16Length is how AWS's older validation layer measures a table's name.
func utf16Length(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// table checks a required table name, and reduces an ARN to one in place.
func (v *constraints) table(field string, name *string) {
	if v.required(field, name != nil) {
		if resource, ok := parseARN(*name); ok {
			*name = resource
		}
		v.measuredName(field, *name, utf16Length(*name))
	}
}

// All regions and accounts are one here, so any are accepted and these are shown.
const (
	region    = "us-east-1"
	account   = "123456789012"
	arnPrefix = "arn:aws:dynamodb:" + region + ":" + account + ":table/"
)

// parseARN returns what follows "table/" in an ARN.
func parseARN(arn string) (string, bool) {
	if !strings.HasPrefix(arn, "arn:") {
		return "", false
	}
	_, resource, ok := strings.Cut(arn, ":table/")
	return resource, ok
}

func (c *call) authorise(p auth.Permission, table string) error {
	return c.auth.Check(c.role, p, auth.Table(catalog.Keyspace, table))
}

// table returns a table on which the caller has a permission.
func (c *call) table(name string, p auth.Permission) (*catalog.Table, error) {
	if err := c.authorise(p, name); err != nil {
		return nil, err
	}
	if t := c.catalog.Table(name); t != nil && !t.Restoring() {
		c.touch(name, p)
		return t, nil
	}
	return nil, catalog.ErrNoTable
}

// A parameter is an optional one, and whether the request has it.
type parameter struct {
	name    string
	present bool
}

// checkStyle refuses a request that has both expressions and the parameters that they replaced.
func checkStyle(legacy, expressions []parameter) error {
	isPresent := func(p parameter) bool { return p.present }
	if !slices.ContainsFunc(legacy, isPresent) || !slices.ContainsFunc(expressions, isPresent) {
		return nil
	}
	list := func(all []parameter) string {
		var names []string
		for _, p := range all {
			if p.present {
				names = append(names, p.name)
			}
		}
		return strings.Join(names, ", ")
	}
	return fault.Invalid("Can not use both expression and non-expression parameters in the same request: "+
		"Non-expression parameters: {%s} Expression parameters: {%s}", list(legacy), list(expressions))
}
