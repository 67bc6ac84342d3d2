package function

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"hash"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func (l *library) addMaskFunctions() {
	texts := typeClass{"an argument of type [text|varchar|ascii]", isText}
	add := func(name string, least, most int, class typeClass, instantiate func(t *schema.Type) *Function) {
		l.templates[name] = func(c *Call) (*Function, error) {
			t, err := c.firstType(least, most, class, c.Receiver)
			if err != nil {
				return nil, err
			}
			f := instantiate(t)
			f.Params = f.Params[:len(c.Args)]
			return f, nil
		}
	}
	add("mask_null", 1, 1, anyType, func(t *schema.Type) *Function { return maskWith(t, nil) })
	add("mask_default", 1, 1, anyType, func(t *schema.Type) *Function { return maskWith(t, defaultMask(t)) })
	add("mask_replace", 2, 2, anyType, func(t *schema.Type) *Function {
		return &Function{Params: []*schema.Type{t, t}, Result: t, compute: func(args [][]byte) ([]byte, error) { return args[1], nil }}
	})
	add("mask_inner", 3, 4, texts, func(t *schema.Type) *Function { return maskPart(t, "inner") })
	add("mask_outer", 3, 4, texts, func(t *schema.Type) *Function { return maskPart(t, "outer") })
	add("mask_hash", 1, 2, anyType, func(t *schema.Type) *Function {
		return &Function{Params: []*schema.Type{t, schema.Text}, Result: schema.Blob, compute: maskHash}
	})
}

func maskWith(t *schema.Type, mask []byte) *Function {
	return &Function{Params: []*schema.Type{t}, Result: t, compute: func([][]byte) ([]byte, error) { return mask, nil }}
}

// maxMaskedDimension bounds the vector that mask_default makes from a type alone.
const maxMaskedDimension = 1 << 16

// defaultMask returns a value of type t that gives nothing away.
func defaultMask(t *schema.Type) []byte {
	switch t.Kind {
	case schema.KindText, schema.KindASCII:
		return []byte("****")
	case schema.KindDate, schema.KindTimeUUID:
		return fromMillis(t, 0)
	case schema.KindVarint:
		return []byte{0}
	case schema.KindDecimal:
		return []byte{0, 0, 0, 0, 0}
	case schema.KindDuration:
		return value.Duration{}.Encode()
	case schema.KindInet, schema.KindList, schema.KindSet, schema.KindMap:
		return value.Int(0)
	case schema.KindVector:
		elem := defaultMask(t.Elems[0])
		if elem == nil || t.Dimension > maxMaskedDimension/max(len(elem)/floatSize, 1) {
			return nil
		}
		return slices.Repeat(t.AppendPart(nil, elem), t.Dimension)
	case schema.KindTuple, schema.KindUser:
		var v []byte
		for _, field := range t.Elems {
			v = t.AppendPart(v, defaultMask(field))
		}
		return v
	default:
		return make([]byte, t.Width())
	}
}

// maskPart returns the function that hides the "inner" or the "outer" part of a text.
func maskPart(t *schema.Type, part string) *Function {
	params := []*schema.Type{t, schema.Int, schema.Int, t}
	return &Function{Params: params, Result: t, compute: func(args [][]byte) ([]byte, error) {
		padding := []rune{'*'}
		if len(args) == len(params) && args[3] != nil {
			padding = []rune(string(args[3]))
		}
		if len(padding) != 1 {
			return nil, cqlerr.Invalid("The padding argument for function %s.mask_%s should be single-character, but '%s' has %d characters.",
				Keyspace, part, args[3], len(padding))
		}
		if len(args[0]) == 0 {
			return args[0], nil
		}
		text := []rune(string(args[0]))
		begin, end := int(schema.Int64(args[1])), len(text)-int(schema.Int64(args[2]))
		for i := range text {
			if (i >= begin && i < end) == (part == "inner") {
				text[i] = padding[0]
			}
		}
		return []byte(string(text)), nil
	}}
}

func maskHash(args [][]byte) ([]byte, error) {
	algorithm := "SHA-256"
	if len(args) > 1 && args[1] != nil {
		algorithm = string(args[1])
	}
	h := newHash(algorithm)
	if h == nil {
		return nil, cqlerr.Invalid("Hash algorithm not found: %s", algorithm)
	}
	if args[0] == nil {
		return nil, nil
	}
	h.Write(args[0])
	return h.Sum(nil), nil
}

// newHash takes the names that Java gives its digests.
func newHash(algorithm string) hash.Hash {
	switch strings.ToUpper(algorithm) {
	case "MD5":
		return md5.New()
	case "SHA", "SHA1", "SHA-1":
		return sha1.New()
	case "SHA-224":
		return sha256.New224()
	case "SHA-256":
		return sha256.New()
	case "SHA-384":
		return sha512.New384()
	case "SHA-512":
		return sha512.New()
	case "SHA-512/224":
		return sha512.New512_224()
	case "SHA-512/256":
		return sha512.New512_256()
	case "SHA3-224":
		return sha3.New224()
	case "SHA3-256":
		return sha3.New256()
	case "SHA3-384":
		return sha3.New384()
	case "SHA3-512":
		return sha3.New512()
	default:
		return nil
	}
}
