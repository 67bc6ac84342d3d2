package function

import (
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
	failure := func(format string, args ...any) error {
		return cqlerr.FunctionFailure(Keyspace, name, []string{"text"}, format, args...)
	}
	return strict(t, func(args [][]byte) ([]byte, error) {
		document, err := value.ParseJSON(args[0])
		if err != nil {
			return nil, failure("Could not decode JSON string '%s': %v", args[0], err)
		}
		v, err := document.Value(t)
		if err != nil {
			return nil, failure("execution of '%s.%s[text]' failed: %v", Keyspace, name, err)
		}
		return v, nil
	}, schema.Text), nil
}
