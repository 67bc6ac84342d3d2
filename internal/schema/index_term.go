package schema

import (
	"bytes"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/anillodb/anillo/internal/row"
)

// maxTermBytes is how much of a value an index holds. Values that agree so far share a term.
const maxTermBytes = 1024

// AppendTerm appends the term under which the index files a value: the whole value of a column of
// type t, one element, or one map key, as the target says. Only an index of entries uses key.
// Terms sort as their values do, and none is a prefix of another.
func (x *Index) AppendTerm(dst []byte, t *Type, key, value []byte) []byte {
	start := len(dst)
	switch x.Target {
	case IndexWhole:
	case IndexKeys:
		t = t.Elems[0]
	case IndexEntries:
		dst = AppendOrdered(dst, t.Elems[0], x.Fold(t.Elems[0], key))
		fallthrough
	case IndexValues:
		t = t.Elems[len(t.Elems)-1]
	}
	dst = AppendOrdered(dst, t, x.Fold(t, value))
	return dst[:min(len(dst), start+maxTermBytes)]
}

// TermBound returns the bound on one side of a term. A term that was cut short stands for values
// on both sides of the one it came from, so a bound never excludes it.
func TermBound(term []byte, lower, inclusive bool) []byte {
	side := row.After
	if lower == (inclusive || len(term) == maxTermBytes) {
		side = row.Before
	}
	return append(term[:len(term):len(term)], side)
}

// Folds reports whether the index takes some different texts as equal.
func (x *Index) Folds() bool {
	return x.optionIs("case_sensitive", "false") || x.optionIs("normalize", "true") || x.optionIs("ascii", "true")
}

func (x *Index) optionIs(name, value string) bool { return strings.EqualFold(x.Options[name], value) }

// Fold returns a value of type t as the index compares it. Only text changes.
func (x *Index) Fold(t *Type, v []byte) []byte {
	if len(x.Options) == 0 || len(v) == 0 || t.Kind != KindText && t.Kind != KindASCII {
		return v
	}
	if x.optionIs("case_sensitive", "false") {
		v = bytes.ToLower(v)
	}
	if x.optionIs("normalize", "true") {
		v = norm.NFC.Bytes(v)
	}
	if x.optionIs("ascii", "true") {
		v = foldToASCII(v)
	}
	return v
}

// foldToASCII strips the accents from Latin letters, and spells out those that have no plain base.
func foldToASCII(text []byte) []byte {
	const (
		special = "ßÆæŒœØøĐđÐðŁłÞþı"
		plain   = "ss AE ae OE oe O o D d D d L l TH th i"
	)
	folded := make([]byte, 0, len(text))
	for _, r := range string(text) {
		letter := string(r)
		if r > unicode.MaxASCII {
			if before, _, found := strings.Cut(special, letter); found {
				letter = strings.Fields(plain)[len([]rune(before))]
			} else if base := norm.NFD.String(letter); base[0] <= unicode.MaxASCII {
				letter = base[:1]
			}
		}
		folded = append(folded, letter...)
	}
	return folded
}
