package statement

import (
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// ResolveType returns the type that a statement on a keyspace names, if CQL allows it.
func ResolveType(s *schema.Snapshot, keyspace string, written *syntax.Type) (*schema.Type, error) {
	return typeResolver{s, keyspace}.resolve(written, false)
}

type typeResolver struct {
	schema   *schema.Snapshot
	keyspace string
}

// resolve is told whether the type is inside one that is stored as a single cell.
func (r typeResolver) resolve(written *syntax.Type, frozen bool) (*schema.Type, error) {
	args := make([]*schema.Type, len(written.Args))
	for i, arg := range written.Args {
		freezes := written.Kind == syntax.FrozenType || written.Kind == syntax.TupleType || written.Kind == syntax.VectorType
		var err error
		if args[i], err = r.resolve(arg, frozen || freezes); err != nil {
			return nil, err
		}
	}
	switch name := written.Name.Name; written.Kind {
	case syntax.NativeType:
		return schema.Native(name), nil
	case syntax.ClassType:
		if t := schema.NativeOfClass(name); t != nil {
			return t, nil
		}
		return nil, cqlerr.Syntax("Error setting type %s: custom types are not supported", name)
	case syntax.UserType:
		return r.userType(written.Name)
	case syntax.FrozenType:
		return args[0].Freeze(), nil
	case syntax.VectorType:
		if written.Dimension < 1 {
			return nil, cqlerr.Invalid("vectors may only have positive dimensions; given %d", written.Dimension)
		}
		return schema.VectorOf(args[0], written.Dimension), refuseCounters(args, "vectors")
	case syntax.TupleType:
		return schema.TupleOf(args...), refuseCounters(args, "tuples")
	default:
		return collectionOf(written, args, frozen)
	}
}

func (r typeResolver) userType(name syntax.Name) (*schema.Type, error) {
	if name.Keyspace != "" && name.Keyspace != r.keyspace {
		return nil, cqlerr.Invalid("Statement on keyspace %s cannot refer to a user type in keyspace %s; "+
			"user types can only be used in the keyspace they are defined in", r.keyspace, name.Keyspace)
	}
	if t := r.schema.Type(r.keyspace, name.Name); t != nil {
		return t, nil
	}
	return nil, cqlerr.Invalid("Unknown type %s.%s", r.keyspace, name.Name)
}

func collectionOf(written *syntax.Type, args []*schema.Type, frozen bool) (*schema.Type, error) {
	for _, arg := range args {
		switch {
		case frozen || !arg.MultiCell():
		case arg.IsCollection():
			return nil, cqlerr.Invalid("Non-frozen collections are not allowed inside collections: %s", written)
		default:
			return nil, cqlerr.Invalid("Non-frozen UDTs are not allowed inside collections: %s", written)
		}
	}
	if err := refuseCounters(args, "collections: "+written.String()); err != nil {
		return nil, err
	}
	shown := written.String()
	if frozen {
		shown = "frozen<" + shown + ">"
	}
	// A set's elements and a map's keys must sort, and durations do not.
	switch unordered := args[0].HasDuration(); {
	case written.Kind == syntax.ListType:
		return schema.ListOf(args[0]), nil
	case written.Kind == syntax.SetType && unordered:
		return nil, cqlerr.Invalid("Durations are not allowed inside sets: %s", shown)
	case written.Kind == syntax.SetType:
		return schema.SetOf(args[0]), nil
	case unordered:
		return nil, cqlerr.Invalid("Durations are not allowed as map keys: %s", shown)
	default:
		return schema.MapOf(args[0], args[1]), nil
	}
}

func refuseCounters(args []*schema.Type, container string) error {
	for _, arg := range args {
		if arg.Kind == schema.KindCounter {
			return cqlerr.Invalid("Counters are not allowed inside %s", container)
		}
	}
	return nil
}
