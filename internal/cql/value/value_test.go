package value_test

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/schema/schematest"
)

func TestParseThenText(t *testing.T) {
	for _, c := range []struct {
		t          *schema.Type
		text, want string // want is the value's text, or a part of the error
	}{
		{schema.Tinyint, "-128", "-128"},
		{schema.Tinyint, "128", "Unable to make byte from '128'"},
		{schema.Varint, "-123456789012345678901234567890", "-123456789012345678901234567890"},
		{schema.Varint, strings.Repeat("9", value.MaxDigits+1), "Unable to make int"},
		{schema.Float, "0.1", "0.1"},
		{schema.Float, "1e39", "Infinity"},
		{schema.Double, "10000000", "1.0E7"},
		{schema.Double, "0.00099", "9.9E-4"},
		{schema.Double, "-NaN", "NaN"},
		{schema.Double, "0x1p3", "Unable to make double"},
		{schema.Decimal, "1.50", "1.50"},
		{schema.Decimal, "-0.000001", "-0.000001"},
		{schema.Decimal, "0.00000012", "1.2E-7"},
		{schema.Decimal, "12e3", "1.2E+4"},
		{schema.Decimal, "1e3000000000", "Unable to make BigDecimal"},
		{schema.ASCII, "é", "Invalid ASCII character"},
		{schema.Blob, "0XCAFE", "0xcafe"},
		{schema.Blob, "0x123", "cannot parse '123' as hex bytes"},
		{schema.Inet, "::1", "0:0:0:0:0:0:0:1"},
		{schema.Inet, "::ffff:10.0.0.1", "10.0.0.1"},
		{schema.Inet, "example.org", "Unable to make inet address"},
		{schema.TimeUUID, "00112233-4455-4677-8899-aabbccddeeff", "only version 1"},
		{schema.Timestamp, "2026-09-01", "2026-09-01T00:00:00.000Z"},
		{schema.Timestamp, "2026-09-01 00:00:00", "2026-09-01T00:00:00.000Z"},
		{schema.Timestamp, "2026-09-01T10:30+0530", "2026-09-01T05:00:00.000Z"},
		{schema.Timestamp, "2026-09-01 10:30:01.5 -01:00", "2026-09-01T11:30:01.500Z"},
		{schema.Timestamp, "-1", "1969-12-31T23:59:59.999Z"},
		{schema.Timestamp, "2026-02-30 24:00", "2026-03-01T00:00:00.000Z"},
		{schema.Timestamp, "26-02-01", "Unable to parse a date/time"},
		{schema.TupleOf(schema.Int, schema.Text), `@:a\:b`, "(null, 'a:b')"},
		{schema.Date, "2147483648", "1970-01-01"},
		{schema.Date, "0", "-5877641-06-23"},
		{schema.Date, "+5881580-07-12", "greater than max supported date"},
		{schema.Time, "8:05:03.25", "08:05:03.250000000"},
		{schema.Time, "24:00:00", "Unable to coerce"},
		{schema.Duration, "14mo2w90M1µs", "1y2mo14d1h30m1us"},
		{schema.Duration, "-P1Y2M3DT4H5M6S", "-1y2mo3d4h5m6s"},
		{schema.Duration, "P0001-02-03T04:05:06", "1y2mo3d4h5m6s"},
		{schema.Duration, "P3W", "21d"},
		{schema.Duration, "1s1h", "The seconds should be after hours"},
		{schema.Duration, "1d1d", "The days are specified multiple times"},
		{schema.Duration, "178956971y", "months must be less or equal to 2147483647"},
	} {
		v, err := value.Parse(c.t, c.text)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && value.Text(c.t, v) != c.want {
			t.Errorf("%s %.40q: got %x, %.80v; want %s", c.t, c.text, v, err, c.want)
		}
	}
}

func TestValidateRefuses(t *testing.T) {
	for _, c := range []struct {
		t         *schema.Type
		hex, want string
	}{
		{schema.Int, "0001", "Expected 4 or 0 byte int (2)"},
		{schema.Smallint, "", "Expected 2 bytes for a smallint (0)"},
		{schema.Text, "ff", "String didn't validate."},
		{schema.Duration, "020100", "all of the same sign"},
		{schema.ListOf(schema.Int), "7fffffff", "Not enough bytes to read a list"},
		{schema.SetOf(schema.Int), "0000000000", "Unexpected extraneous bytes after set value"},
		{schema.MapOf(schema.Blob, schema.Blob), "0000000100000000ffffffff", "null is not supported inside collections"},
		{schema.TupleOf(schema.Int), "ffffffffffffffff", "expected 1 values but got more"},
		{schema.VectorOf(schema.Float, 2), "3f800000", "Not enough bytes to read a vector<float, 2>"},
	} {
		v, _ := hex.AppendDecode([]byte{}, []byte(c.hex))
		if err := value.Validate(c.t, v); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %s", c.t, c.hex, err, c.want)
		}
	}
}

func TestUnsetIsNeitherNullNorEmpty(t *testing.T) {
	if !value.IsUnset(value.Unset) || value.IsUnset(nil) || value.IsUnset([]byte{}) || value.IsUnset(make([]byte, 0, 1)) {
		t.Error("IsUnset does not pick out Unset")
	}
}

func TestNormalizeSortsNestedSets(t *testing.T) {
	set := schema.SetOf(schema.Int)
	typ := schema.MapOf(schema.Int, set)
	one, two := value.Int(1), value.Int(-2)
	v := typ.AppendValue(nil, one, set.AppendValue(nil), two, set.AppendValue(nil, one, two, one), one, set.AppendValue(nil, one))
	if got, want := value.Literal(typ, value.Normalize(typ, v)), "{-2: {-2, 1}, 1: {1}}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// survivesText reports whether JSON, which has no NaN or infinity, can hold v,
// and whether its addresses are other than IPv4 ones in IPv6 form.
func survivesText(t *schema.Type, v []byte) bool {
	switch {
	case v == nil:
		return true
	case t.Kind == schema.KindFloat || t.Kind == schema.KindDouble:
		return math.Abs(schema.Float64(v)) <= math.MaxFloat64
	case t.Kind == schema.KindInet:
		return len(v) == 4 || strings.Contains(value.Text(t, v), ":")
	}
	for p := t.Parts(v); !t.IsNative() && p.Next(); {
		if !survivesText(p.Type, p.Value) {
			return false
		}
	}
	return true
}

func TestValuesSurviveTextAndJSON(t *testing.T) {
	for range 20 {
		rapid.Check(t, func(t *rapid.T) {
			typ := schematest.Type(t)
			v := schematest.Value(t, typ)
			if err := value.Validate(typ, v); err != nil {
				t.Fatalf("%s %x: %v", typ, v, err)
			}
			if !survivesText(typ, v) {
				return
			}
			text := value.AppendJSON(nil, typ, v)
			document, err := value.ParseJSON(text)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			if got, err := document.Value(typ); err != nil || !bytes.Equal(got, v) {
				t.Fatalf("%s %x reads back from %s as %x, %v", typ, v, text, got, err)
			}
		})
	}
}

// use does to a valid value everything that the server might.
func use(t *rapid.T, typ *schema.Type, v []byte) {
	v = value.Normalize(typ, v)
	if err := value.Validate(typ, v); err != nil {
		t.Fatalf("%s %x: %v", typ, v, err)
	}
	value.Literal(typ, v)
	value.AppendJSON(nil, typ, v)
	if back, _, _ := schema.DecodeOrdered(nil, typ, schema.AppendOrdered(nil, typ, v)); schema.Compare(typ, back, v) != 0 {
		t.Fatalf("%s %x reads back from a key as %x", typ, v, back)
	}
}

func damage(t *rapid.T, b []byte) []byte {
	from := rapid.IntRange(0, len(b)).Draw(t, "from")
	to := rapid.IntRange(from, min(from+4, len(b))).Draw(t, "to")
	return bytes.Join([][]byte{b[:from], rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "patch"), b[to:]}, nil)
}

func acceptedInputIsUsable(t *rapid.T) {
	typ := schematest.Type(t)
	v := schematest.Value(t, typ)
	if damaged := damage(t, v); value.Validate(typ, damaged) == nil {
		use(t, typ, damaged)
	}
	if document, err := value.ParseJSON(damage(t, value.AppendJSON(nil, typ, v))); err == nil {
		if v, err := document.Value(typ); err == nil {
			use(t, typ, v)
		}
	}
}

func TestAcceptedInputIsUsable(t *testing.T) {
	for range 20 {
		rapid.Check(t, acceptedInputIsUsable)
	}
}

func FuzzDecoders(f *testing.F) { f.Fuzz(rapid.MakeFuzz(acceptedInputIsUsable)) }

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-1.5e3", "2026-09-01 10:30:01.5+01", "1y2mo", "P1Y", "0xff", "::1", "01:02:03"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range schema.Natives {
			if v, err := value.Parse(typ, text); err == nil {
				value.Text(typ, v)
			} else if err.Error() == "" {
				t.Errorf("%s %q: the error says nothing", typ, text)
			}
		}
	})
}

func TestJSONOfNestedKeysStaysSmall(t *testing.T) {
	typ, v := schema.Int, value.Int(1)
	for range 30 {
		typ = schema.MapOf(typ, schema.Int)
		v = typ.AppendValue(nil, v, value.Int(1))
	}
	document, err := value.ParseJSON(value.AppendJSON(nil, typ, v))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := document.Value(typ); err != nil || !bytes.Equal(got, v) {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestJSONDepthIsLimited(t *testing.T) {
	if _, err := value.ParseJSON(bytes.Repeat([]byte("["), 1<<20)); err == nil || !strings.Contains(err.Error(), "nested more than") {
		t.Errorf("got %v", err)
	}
}
