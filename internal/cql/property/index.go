package property

import (
	"maps"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// IndexOptions returns the map of an index's WITH OPTIONS, or nil if it has none.
func IndexOptions(properties []syntax.Property) (options map[string]string, err error) {
	for _, p := range properties {
		if p.Name != "options" {
			return nil, unknown(p)
		}
		if options, err = asMap(p); err != nil {
			return nil, err
		}
	}
	for _, reserved := range []string{"target", "class_name"} {
		if _, ok := options[reserved]; ok {
			return nil, cqlerr.Invalid("Cannot specify %s as a CUSTOM option", reserved)
		}
	}
	return options, nil
}

// CheckAttachedIndex checks the options of a storage-attached index whose terms have the given type.
func CheckAttachedIndex(options map[string]string, column *schema.Column, term *schema.Type, notes *Notes) error {
	s := &subOptions{option: "options", rest: maps.Clone(options), notes: notes}
	if err := checkAnalysis(s, column, term); err != nil {
		return err
	}
	if err := checkSimilarity(s, term); err != nil {
		return err
	}
	if len(s.rest) > 0 {
		return cqlerr.Config("Properties specified [%s] are not understood by StorageAttachedIndex", sortedKeys(s.rest))
	}
	return nil
}

func checkAnalysis(s *subOptions, column *schema.Column, term *schema.Type) error {
	for _, name := range []string{"case_sensitive", "normalize", "ascii"} {
		text, ok := s.take(name)
		switch {
		case !ok:
		case column.InPrimaryKey():
			return cqlerr.Invalid("Analysis options are not supported on primary key columns, but found %s", name)
		case term.Kind != schema.KindText && term.Kind != schema.KindASCII:
			return cqlerr.Invalid("CQL type %s cannot be analyzed.", term)
		case !isBool(text):
			return cqlerr.Invalid("Illegal value for boolean option '%s': %s", name, text)
		}
	}
	return nil
}

func checkSimilarity(s *subOptions, term *schema.Type) error {
	before := len(s.rest)
	// These shape Cassandra's approximate graph. The search here is exact.
	s.ignore("maximum_node_connections", "construction_beam_width", "optimize_for")
	similarity, ok := s.take("similarity_function")
	if !ok {
		similarity = "COSINE"
	}
	similarity = strings.ToUpper(similarity)
	switch {
	case term.Kind != schema.KindVector:
		if len(s.rest) < before {
			return cqlerr.Invalid("CQL type %s cannot have vector options", term)
		}
	case term.Elems[0].Kind != schema.KindFloat:
		return cqlerr.Invalid("SAI ANN indexes are only allowed on vector columns with float elements")
	case similarity != "COSINE" && similarity != "EUCLIDEAN" && similarity != "DOT_PRODUCT":
		return cqlerr.Invalid("Similarity function %s was not recognized. Valid values are: EUCLIDEAN, DOT_PRODUCT, COSINE", similarity)
	case similarity == "COSINE" && term.Dimension == 1:
		return cqlerr.Invalid("Cosine similarity is not supported for single-dimension vectors")
	}
	return nil
}

// IndexTarget returns what an index covers, as CQL: c, full(c), values(c), keys(c) or entries(c).
func IndexTarget(t *schema.Table, x *schema.Index) string {
	column := t.ColumnByID(x.Column)
	name := syntax.Quote(column.Name)
	if !column.Type.IsCollection() {
		return name
	}
	part := [...]string{
		schema.IndexWhole: "full", schema.IndexValues: "values", schema.IndexKeys: "keys", schema.IndexEntries: "entries",
	}[x.Target]
	return part + "(" + name + ")"
}
