package function

import (
	"math"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Similarity scores two float vectors of one length: the higher, the closer.
type Similarity func(a, b []byte) (float32, error)

// SimilarityNamed returns the similarity called "cosine", "dot_product" or
// "euclidean", or nil.
func SimilarityNamed(name string) Similarity {
	switch name {
	case "cosine":
		return cosine
	case "dot_product":
		return func(a, b []byte) (float32, error) { return (1 + dot(a, b)) / 2, nil }
	case "euclidean":
		return euclidean
	default:
		return nil
	}
}

const floatSize = 4

func floatAt(v []byte, offset int) float32 {
	return float32(schema.Float64(v[offset : offset+floatSize]))
}

func dot(a, b []byte) (sum float32) {
	for i := 0; i < len(a); i += floatSize {
		sum += float32(floatAt(a, i) * floatAt(b, i)) // the conversion forbids a fused multiply-add
	}
	return sum
}

func cosine(a, b []byte) (float32, error) {
	norms := float64(dot(a, a)) * float64(dot(b, b))
	if norms == 0 {
		return 0, cqlerr.Invalid("Function %s.similarity_cosine doesn't support all-zero vectors.", Keyspace)
	}
	return (1 + float32(float64(dot(a, b))/math.Sqrt(norms))) / 2, nil
}

func euclidean(a, b []byte) (float32, error) {
	var sum float32
	for i := 0; i < len(a); i += floatSize {
		d := floatAt(a, i) - floatAt(b, i)
		sum += float32(d * d)
	}
	return 1 / (1 + sum), nil
}

func (l *library) addSimilarityFunctions() {
	for _, name := range []string{"cosine", "dot_product", "euclidean"} {
		l.templates["similarity_"+name] = func(c *Call) (*Function, error) {
			t, err := c.vectorType()
			if err != nil {
				return nil, err
			}
			similarity := SimilarityNamed(name)
			return strict(schema.Float, func(args [][]byte) ([]byte, error) {
				score, err := similarity(args[0], args[1])
				return value.Float(score), err
			}, t, t), nil
		}
	}
}

// vectorType returns the type of a similarity's two arguments, either of which may tell it.
func (c *Call) vectorType() (t *schema.Type, err error) {
	if err := c.arity(2, 2); err != nil {
		return nil, err
	}
	for _, arg := range c.Args {
		own := arg.Guess()
		if n := arg.Length(); n > 0 && arg.Fit(schema.VectorOf(schema.Float, n)) != NoFit {
			own = schema.VectorOf(schema.Float, n)
		}
		switch {
		case own == nil:
		case own.Kind != schema.KindVector || own.Elems[0].Kind != schema.KindFloat:
			return nil, cqlerr.Invalid("Function %s requires a float vector argument, but found argument %s of type %s", c.fullName(), arg, own)
		case t != nil && t.Dimension != own.Dimension:
			return nil, cqlerr.Invalid("All arguments must have the same vector dimensions")
		default:
			t = own
		}
	}
	if t == nil {
		return nil, c.cannotInfer()
	}
	return t, nil
}
