package value

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/schema"
)

// Bounds on varints and decimals, as text and encoded, since the work of
// converting between the two grows faster than their length.
const (
	MaxDigits      = 1_000_000
	MaxNumberBytes = 512 << 10
)

// Parse reads a value of a native type, or a tuple of them, from its text
// without quotes. A blob's text starts with 0x.
func Parse(t *schema.Type, text string) ([]byte, error) {
	v, err := parse(t, text)
	if err != nil {
		return nil, err
	}
	return v, Validate(t, v)
}

// neverEmpty are the kinds for which no text is not the empty value.
var neverEmpty = []schema.Kind{schema.KindBlob, schema.KindBoolean, schema.KindDate, schema.KindDuration, schema.KindTime, schema.KindVarint}

func parse(t *schema.Type, text string) ([]byte, error) {
	if text == "" && !slices.Contains(neverEmpty, t.Kind) {
		return []byte{}, nil
	}
	switch t.Kind {
	case schema.KindText:
		return []byte(text), nil
	case schema.KindASCII:
		if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return nil, fmt.Errorf("Invalid ASCII character in string literal: '%s'", text)
		}
		return []byte(text), nil
	case schema.KindBlob:
		return parseBlob(text)
	case schema.KindBoolean:
		if text != "" && !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return nil, fmt.Errorf("Unable to make boolean from '%s'", text)
		}
		return Bool(strings.EqualFold(text, "true")), nil
	case schema.KindUUID, schema.KindTimeUUID:
		return parseUUID(t, text)
	case schema.KindInet:
		return parseInet(text)
	case schema.KindTimestamp:
		return parseTimestamp(text)
	case schema.KindDate:
		return parseDate(text)
	case schema.KindTime:
		return parseTime(text)
	case schema.KindDuration:
		d, err := ParseDuration(text)
		return d.Encode(), err
	case schema.KindTuple:
		return parseTuple(t, text)
	case schema.KindList, schema.KindSet, schema.KindMap, schema.KindUser, schema.KindVector:
		return nil, fmt.Errorf("Unable to make %s from '%s'", t, text)
	default:
		v, ok := parseNumber(t, text)
		if !ok {
			return nil, fmt.Errorf("Unable to make %s from '%s'", numberNames[t.Kind], text)
		}
		return v, nil
	}
}

// numberNames are the numeric types as errors name them, after Java's.
var numberNames = [...]string{
	schema.KindTinyint: "byte", schema.KindSmallint: "short", schema.KindInt: "int",
	schema.KindBigint: "long", schema.KindCounter: "long", schema.KindVarint: "int",
	schema.KindFloat: "float", schema.KindDouble: "double", schema.KindDecimal: "BigDecimal",
}

func parseNumber(t *schema.Type, text string) (v []byte, ok bool) {
	if len(text) > MaxDigits {
		return nil, false
	}
	switch t.Kind {
	case schema.KindFloat:
		f, ok := parseFloat(text, 32)
		return Float(float32(f)), ok
	case schema.KindDouble:
		f, ok := parseFloat(text, 64)
		return Double(f), ok
	case schema.KindVarint:
		n, ok := new(big.Int).SetString(text, 10)
		if !ok {
			return nil, false
		}
		return schema.AppendBigInt(nil, n), true
	case schema.KindDecimal:
		return parseDecimal(text)
	default:
		n, err := strconv.ParseInt(text, 10, 8*t.Width())
		return Integer(t, n), err == nil
	}
}

// NaN is the one not-a-number that Cassandra produces.
var NaN = math.Float64frombits(0x7FF8 << 48)

func parseFloat(text string, bits int) (f float64, ok bool) {
	switch strings.TrimLeft(text, "+-") {
	case "NaN":
		return NaN, true
	case "Infinity":
	default:
		if strings.Trim(text, "0123456789+-.eE") != "" || strings.Contains(text, "_") {
			return 0, false
		}
	}
	// A number that is too large is infinite, and no error.
	f, err := strconv.ParseFloat(text, bits)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

func parseDecimal(text string) (v []byte, ok bool) {
	var exponent int64
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(text[i+1:], 10, 40); err != nil {
			return nil, false
		}
		text = text[:i]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	scale := int64(len(fraction)) - exponent
	if strings.ContainsAny(fraction, "+-") || scale != int64(int32(scale)) {
		return nil, false
	}
	if small, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil { // several times as fast
		return schema.AppendDecimal(make([]byte, 0, 16), big.NewInt(small), int32(scale)), true
	}
	unscaled, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok {
		return nil, false
	}
	return schema.AppendDecimal(nil, unscaled, int32(scale)), true
}

// parseTuple reads a form older than CQL's literals: fields between colons, with
// @ for null, and a backslash before either character where it means itself.
func parseTuple(t *schema.Type, text string) ([]byte, error) {
	var fields []string
	start := 0
	for i := range len(text) + 1 {
		if i == len(text) || text[i] == ':' && !strings.HasSuffix(text[:i], `\`) {
			fields, start = append(fields, text[start:i]), i+1
		}
	}
	if len(fields) > len(t.Elems) {
		return nil, fmt.Errorf("Invalid tuple literal: too many elements. Type %s expects %d but got %d", t, len(t.Elems), len(fields))
	}
	unescape := strings.NewReplacer(`\:`, ":", `\@`, "@")
	parts := make([][]byte, len(fields))
	for i, field := range fields {
		if field == "@" {
			continue
		}
		var err error
		if parts[i], err = parse(t.Elems[i], unescape.Replace(field)); err != nil {
			return nil, err
		}
	}
	return Join(t, parts), nil
}

func parseBlob(text string) ([]byte, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(text), "0x")
	if !ok {
		return nil, fmt.Errorf("String representation of blob is missing 0x prefix: %s", text)
	}
	v, err := hex.AppendDecode([]byte{}, []byte(digits))
	if err != nil {
		return nil, fmt.Errorf("cannot parse '%s' as hex bytes", text[2:])
	}
	return v, nil
}

func parseUUID(t *schema.Type, text string) ([]byte, error) {
	const canonicalLength = 36
	id, err := uuid.Parse(text)
	if err != nil || len(text) != canonicalLength {
		return nil, fmt.Errorf("Unable to make UUID from '%s'", text)
	}
	if t.Kind == schema.KindTimeUUID && id.Version() != 1 {
		return nil, errors.New("TimeUUID supports only version 1 UUIDs")
	}
	return id[:], nil
}

// parseInet takes addresses only: a statement never waits for a name server.
func parseInet(text string) ([]byte, error) {
	address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
	if err != nil {
		return nil, fmt.Errorf("Unable to make inet address from '%s'", text)
	}
	return address.Unmap().AsSlice(), nil
}
