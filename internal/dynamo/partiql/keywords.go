package partiql

import (
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/item"
)

// keywords are PartiQL's reserved words, which are not those of expressions. As names they need double quotes.
var keywords = setOf(`
	absolute action add all allocate alter and any are as asc assertion at authorization avg bag begin between bigint bit
	bit_length blob bool boolean by can_cast can_lossless_cast cascade cascaded case cast catalog char char_length character
	character_length check clob close coalesce collate collation column commit conflict connect connection constraint
	constraints continue convert corresponding count create cross current current_date current_time current_timestamp
	current_user cursor date date_add date_diff deallocate dec decimal declare default deferrable deferred delete desc
	describe descriptor diagnostics disconnect distinct do domain double drop else end escape except exception exec execute
	exists external extract false fetch first float for foreign found from full get global go goto grant group having
	identity immediate in index indicator initially inner input insensitive insert int int2 int4 int8 integer integer2
	integer4 integer8 intersect interval into is isolation join key language last left let level like limit list local lower
	match max min missing modified module names national natural nchar new next no not nothing null nullif nulls numeric
	octet_length of offset old on only open option or order outer output overlaps pad partial pivot position precision
	prepare preserve primary prior privileges procedure public read real references relative remove restrict returning
	revoke right rollback rows schema scroll section select session session_user set sexp size smallint some space sql
	sqlcode sqlerror sqlstate string struct substring sum symbol system_user table temporary then time timestamp to
	transaction translate translation trim true tuple union unique unknown unpivot update upper usage user using value
	values varchar varying view when whenever where with work write zone`)

// particles are the keywords that only follow something.
var particles = setOf("as asc at by desc first for last nulls")

// typeNames maps each type that may follow IS to what AWS's errors call it.
var typeNames = map[string]string{
	"any": "Any", "bag": "Bag", "bigint": "Integer8", "blob": "Blob", "bool": "Boolean", "boolean": "Boolean",
	"char": "Character", "character": "Character", "character varying": "CharacterVarying", "clob": "Clob", "date": "Date",
	"dec": "Decimal", "decimal": "Decimal", "double precision": "DoublePrecision", "float": "Float", "int": "Integer",
	"int2": "Smallint", "int4": "Integer4", "int8": "Integer8", "integer": "Integer", "integer2": "Smallint",
	"integer4": "Integer4", "integer8": "Integer8", "list": "List", "missing": "Missing", "null": "Null", "numeric": "Numeric",
	"real": "Real", "sexp": "Sexp", "smallint": "Smallint", "string": "String", "struct": "Struct", "symbol": "Symbol",
	"time": "Time", "timestamp": "Timestamp", "tuple": "Tuple", "varchar": "CharacterVarying",
}

// itemTypes has those of typeNames that an attribute can have.
var itemTypes = map[string]item.Type{
	"Blob": item.Binary, "Boolean": item.Bool, "List": item.List, "Null": item.Null,
	"Numeric": item.Number, "String": item.String, "Struct": item.Map, "Tuple": item.Map,
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
