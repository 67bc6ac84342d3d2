package function

import (
	"fmt"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func (l *library) addJSONFunctions() {
	l.templates["to_json"], l.templates["tojson"] = toJSON, toJSON
	l.templates["from_json"], l.templates["fromjson"] = fromJSON, fromJSON
}

func toJSON(c *Call) (*Function, error) {
	t, err := c.firstType(1, 1, anyType, nil)
	if err != nil {
		return nil, err
	}
	return &Function{Params: []*schema.Type{t}, Result: schema.Text, compute: func(args [][]byte) ([]byte, error) {
		if absent(t, args[0]) {
			return value.AppendJSON(nil, t, nil), nil
		}
		return value.AppendJSON(nil, t, args[0]), nil
	}}, nil
}

func fromJSON(c *Call) (*Function, error) {
	if err := c.arity(1, 1); err != nil {
		return nil, err
	}
	t, name := c.Receiver, c.Name
	if t == nil {
		return nil, cqlerr.Invalid("%s() cannot be used in the selection clause of a SELECT statement", name)
	}
	f := mayFail(name, schema.Text, t, func(text []byte) ([]byte, error) {
		document, err := value.ParseJSON(text)
		if err != nil {
			return nil, fmt.Errorf("Could not decode JSON string '%s': %w", text, err)
		}
		return document.Value(t)
	})
	f.parsesJSON = true
	return f, nil
}
