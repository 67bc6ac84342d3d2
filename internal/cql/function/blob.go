package function

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func (l *library) addBlobFunctions() {
	for _, t := range schema.Natives {
		if t.Kind != schema.KindBlob {
			l.addBlobConversions(t.String(), t)
		}
	}
	l.addBlobConversions("varchar", schema.Text)
}

func (l *library) addBlobConversions(name string, t *schema.Type) {
	l.addWithOldName(name+"_as_blob", &Function{
		Params: []*schema.Type{t}, Result: schema.Blob,
		compute: func(args [][]byte) ([]byte, error) { return args[0], nil },
	})
	for _, called := range []string{"blob_as_" + name, "blobas" + name} {
		l.add(called, strict(t, func(args [][]byte) ([]byte, error) {
			if value.Validate(t, args[0]) != nil {
				return nil, cqlerr.Invalid("In call to function %s.%s, value 0x%x is not a valid binary representation for type %s",
					Keyspace, called, args[0], t)
			}
			return args[0], nil
		}, schema.Blob))
	}
}

func token(c *Call) (*Function, error) {
	if c.Table == nil {
		return nil, cqlerr.Invalid("No receiver table has been specified for function %s", c.fullName())
	}
	f := &Function{Result: schema.Bigint, compute: func(args [][]byte) ([]byte, error) {
		if slices.ContainsFunc(args, func(v []byte) bool { return v == nil }) {
			return nil, nil
		}
		return value.Bigint(row.Token(schema.AppendRawKey(nil, args))), nil
	}}
	for _, column := range c.Table.PartitionKey {
		f.Params = append(f.Params, column.Type)
	}
	return f, nil
}
