package value

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// Text returns v as a cast to text spells it. For a native type, Parse reads it back.
func Text(t *schema.Type, v []byte) string {
	if !t.IsNative() {
		return Literal(t, v)
	}
	if len(v) == 0 && t.Kind != schema.KindBlob {
		return ""
	}
	switch t.Kind {
	case schema.KindText, schema.KindASCII:
		return string(v)
	case schema.KindBlob:
		return "0x" + hex.EncodeToString(v)
	case schema.KindBoolean:
		return strconv.FormatBool(v[0] != 0)
	case schema.KindUUID, schema.KindTimeUUID:
		return uuid.UUID(v).String()
	case schema.KindInet:
		return formatInet(v)
	case schema.KindTimestamp:
		return formatTimestamp(v, "T")
	case schema.KindDate:
		return formatDate(v)
	case schema.KindTime:
		return formatTime(v)
	case schema.KindDuration:
		d, _ := DecodeDuration(v)
		return d.String()
	case schema.KindFloat, schema.KindDouble:
		return formatFloat(schema.Float64(v), 8*len(v))
	case schema.KindDecimal:
		return formatDecimal(schema.SplitDecimal(v))
	case schema.KindVarint:
		return schema.BigInt(v).String()
	default:
		return strconv.FormatInt(schema.Int64(v), 10)
	}
}

// Literal returns v as it is written in a statement.
func Literal(t *schema.Type, v []byte) string {
	if v == nil {
		return "null"
	}
	switch t.Kind {
	case schema.KindText, schema.KindASCII, schema.KindInet, schema.KindTimestamp, schema.KindDate, schema.KindTime:
		return syntax.QuoteString(Text(t, v))
	case schema.KindList, schema.KindVector:
		return "[" + partLiterals(t, v) + "]"
	case schema.KindSet, schema.KindMap, schema.KindUser:
		return "{" + partLiterals(t, v) + "}"
	case schema.KindTuple:
		return "(" + partLiterals(t, v) + ")"
	default:
		return Text(t, v)
	}
}

func partLiterals(t *schema.Type, v []byte) string {
	var text strings.Builder
	for p := t.Parts(v); p.Next(); {
		if t.Kind == schema.KindMap && p.Index%2 == 1 {
			text.WriteString(": ")
		} else if p.Index > 0 {
			text.WriteString(", ")
		}
		if t.Kind == schema.KindUser {
			text.WriteString(syntax.Quote(t.FieldNames[p.Index]) + ": ")
		}
		text.WriteString(Literal(p.Type, p.Value))
	}
	return text.String()
}

// formatInet spells out every group of an IPv6 address, as Java does.
func formatInet(v []byte) string {
	address, _ := netip.AddrFromSlice(v)
	if address = address.Unmap(); address.Is4() {
		return address.String()
	}
	groups := make([]string, len(v)/2)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", int(v[2*i])<<8|int(v[2*i+1]))
	}
	return strings.Join(groups, ":")
}

// formatFloat follows Java: always a fraction, and an exponent outside [0.001, 10^7).
func formatFloat(f float64, bits int) string {
	withFraction := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size == 0 || size >= 1e-3 && size < 1e7:
		return withFraction(strconv.FormatFloat(f, 'f', -1, bits))
	default:
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, bits), "e")
		return withFraction(digits) + "E" + strconv.Itoa(number(exponent))
	}
}

// formatDecimal keeps the scale, using an exponent where zeros would not.
func formatDecimal(unscaled *big.Int, scale int32) string {
	digits, negative := strings.CutPrefix(unscaled.String(), "-")
	whole := len(digits) - int(scale)
	switch {
	case scale == 0:
	case scale > 0 && whole > 0:
		digits = digits[:whole] + "." + digits[whole:]
	case scale > 0 && whole > -6:
		digits = "0." + strings.Repeat("0", -whole) + digits
	default:
		digits = strings.TrimSuffix(digits[:1]+"."+digits[1:], ".") + fmt.Sprintf("E%+d", whole-1)
	}
	if negative {
		return "-" + digits
	}
	return digits
}
