package measure

import (
	"iter"
	"net/http"
)

// A Sample is the present value of one series. A name that ends in _total is a
// counter's; one with Buckets is a histogram, whose Value is its sum.
type Sample struct {
	Name, Help string
	Labels     map[string]string
	Value      float64
	Buckets    []int64 // as in Counts
}

// An Exporter returns a handler that ranges over samples at each request, and
// answers with them in some monitoring system's format.
type Exporter func(samples iter.Seq[Sample]) http.Handler
