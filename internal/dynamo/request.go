package dynamo

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// An operation answers a call with a struct or map to encode, or nil.
type operation func(*call) (any, error)

// decoded adapts a method that takes its request as a struct.
func decoded[In any](serve func(*call, *In) (any, error)) operation {
	return func(c *call) (any, error) {
		in := new(In)
		if err := json.Unmarshal(c.body.Bytes(), in, jsontext.AllowDuplicateNames(true)); err != nil {
			if _, known := errors.AsType[*fault.Error](err); !known {
				err = fault.New(fault.Serialization, "The request is not the JSON that the operation takes: %v", err)
			}
			return nil, err
		}
		return serve(c, in)
	}
}
