package dynamo

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// An operation answers a call with a struct or map to encode, or nil.
type operation func(*call) (any, error)

// decoded adapts a method that takes its request as a struct.
func decoded[In any](serve func(*call, *In) (any, error)) operation {
	return func(c *call) (any, error) {
		if err := c.memory.Take(item.DecodedBytes(c.body.Bytes())); err != nil {
			return nil, err
		}
		in := new(In)
		if err := json.Unmarshal(c.body.Bytes(), in, jsontext.AllowDuplicateNames(true)); err != nil {
			return nil, undecodable(c.body.Bytes(), err)
		}
		return serve(c, in)
	}
}

// undecodable says in AWS's words why a request is not the JSON that its operation takes.
func undecodable(body []byte, err error) error {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fault.New(fault.Serialization, "The request is not valid JSON at byte %d: %v", e.ByteOffset, e.Err)
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	if !ok || e.GoType == nil {
		return fault.New(fault.Serialization, "The request is not valid JSON")
	}
	text := scalarAt(body, e.ByteOffset)
	want := shapeOf(e.GoType)
	if want == fault.Blob && e.JSONKind == '"' {
		return fault.Base64(text)
	}
	return fault.WrongType(e.JSONKind, text, want)
}

// scalarAt returns the text of the JSON token at an offset.
func scalarAt(body []byte, offset int64) string {
	token, err := jsontext.NewDecoder(bytes.NewReader(body[min(offset, int64(len(body))):])).ReadToken()
	if err != nil {
		return ""
	}
	return token.String()
}

func shapeOf(t reflect.Type) fault.Shape {
	switch t.Kind() {
	case reflect.String:
		return fault.String
	case reflect.Bool:
		return fault.Boolean
	case reflect.Int, reflect.Int32:
		return fault.Integer
	case reflect.Int64:
		return fault.Long
	case reflect.Float64:
		return fault.Double
	case reflect.Map:
		return fault.Map
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return fault.Blob
		}
		return fault.List
	}
	return fault.Structure
}
