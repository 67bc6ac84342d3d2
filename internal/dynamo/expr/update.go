package expr

import (
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// ErrUpdateTooLarge refuses an update that would leave an item over AWS's limit.
var ErrUpdateTooLarge = fault.Invalid("Item size to update has exceeded the maximum allowed size")

// ErrUpdateTooDeep refuses an update that would nest its item beyond item.MaxDepth.
var ErrUpdateTooDeep = fault.Invalid("Nesting Levels have exceeded supported limits")

var (
	errMissingOperand = fault.Invalid("The provided expression refers to an attribute that does not exist in the item")
	errOperandType    = fault.Invalid("An operand in the update expression has an incorrect data type")
)

// Function computes a value of an update from two others.
type Function string

// The functions of updates.
const (
	Plus        Function = "+"
	Minus       Function = "-"
	IfNotExists Function = "if_not_exists"
	ListAppend  Function = "list_append"
	// Accumulate adds a number, or a set's or list's members, to a value that may be missing.
	Accumulate Function = "ADD"
	// Discard takes members out of a set that may be missing, and so may the result be.
	Discard Function = "DELETE"
)

// A Call applies a function.
type Call struct {
	Function    Function
	Left, Right Operand
}

// Eval implements Operand.
func (c Call) Eval(it item.Item) (item.Value, error) {
	a, err := c.Left.Eval(it)
	if err != nil || c.Function == IfNotExists && a.Exists() || c.Function == Discard && !a.Exists() {
		return a, err
	}
	b, err := c.Right.Eval(it)
	switch {
	case err != nil:
		return b, err
	case !b.Exists():
		return b, errMissingOperand
	case !a.Exists() && (c.Function == IfNotExists || c.Function == Accumulate):
		return b, nil
	case !a.Exists():
		return a, errMissingOperand
	case a.Type != b.Type:
		return a, errOperandType
	}
	return c.Function.combine(a, b)
}

func (f Function) combine(a, b item.Value) (item.Value, error) {
	switch {
	case a.Type == item.Number && (f == Plus || f == Accumulate):
		return item.Add(a, b)
	case a.Type == item.Number && f == Minus:
		return item.Subtract(a, b)
	case a.Type == item.List && (f == ListAppend || f == Accumulate):
		if len(a.List)+len(b.List) > item.MaxSize { // nested calls could otherwise build gigabytes before the item is measured
			return a, ErrUpdateTooLarge
		}
		return item.Value{Type: item.List, List: slices.Concat(a.List, b.List)}, nil
	case a.Type.IsSet() && f == Accumulate:
		return item.Union(a, b), nil
	case a.Type.IsSet() && f == Discard:
		return item.Difference(a, b), nil
	}
	return a, errOperandType
}

// An Action sets the value at a path, or removes it if Value is nil.
type Action struct {
	Path  Path
	Value Operand
}

// Modify returns the action that applies Accumulate or Discard at a path.
func Modify(path Path, f Function, by Operand) Action {
	return Action{Path: path, Value: Call{Function: f, Left: path, Right: by}}
}

// An Update is actions that take effect together. The zero Update changes nothing.
type Update struct {
	// Paths are what the update changes.
	Paths   Projection
	actions []Action
	legacy  bool // from AttributeUpdates, whose errors AWS words otherwise
}

// NewUpdate refuses actions whose paths overlap or conflict.
func NewUpdate(actions []Action) (u Update, err error) {
	paths := make([]Path, len(actions))
	for i, a := range actions {
		paths[i] = a.Path
	}
	u.Paths, err = NewProjection(paths)
	u.actions = slices.SortedFunc(slices.Values(actions), func(a, b Action) int { return comparePaths(a.Path, b.Path) })
	return u, err
}

// Apply returns the updated item. Operands and list indexes all refer to the
// item as it was.
func (u Update) Apply(old item.Item) (item.Item, error) {
	d := draft{old: old, changed: map[string]item.Value{}}
	var removals []Path
	assigned := 0
	for _, a := range u.actions {
		v, err := a.eval(old)
		assigned += v.Size()
		switch parent := a.Path[:len(a.Path)-1]; {
		case u.legacy && errors.Is(err, errOperandType):
			err = fault.Invalid("Type mismatch for attribute to update")
		case err != nil:
		case assigned > item.MaxSize:
			err = ErrUpdateTooLarge
		case v.Exists():
			err = d.put(a.Path, v)
		case a.Path.Get(old).Exists():
			removals = append(removals, a.Path)
		case len(parent) > 0:
			_, err = a.Path[len(parent):].put(parent.Get(old), v) // nothing to remove, but the path must be sound
		}
		if err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Backward(removals) { // from the end, so that no index shifts
		if err := d.put(path, item.Value{}); err != nil {
			return nil, err
		}
	}
	return d.item(), nil
}

// A draft keeps changed attributes apart from their item, so that the item is
// copied once, however many of them AttributeUpdates names.
type draft struct {
	old     item.Item
	changed map[string]item.Value
}

func (d draft) put(path Path, v item.Value) (err error) {
	name := path[0].Name
	if len(path) > 1 {
		container, ok := d.changed[name]
		if !ok {
			container = d.old.Get(name)
		}
		v, err = path[1:].put(container, v)
	}
	d.changed[name] = v
	return err
}

func (d draft) item() item.Item {
	all := append(make(item.Item, 0, len(d.old)+len(d.changed)), d.old...)
	for _, name := range slices.Sorted(maps.Keys(d.changed)) {
		all = append(all, item.Attribute{Name: name, Value: d.changed[name]})
	}
	return slices.DeleteFunc(item.New(all...), func(a item.Attribute) bool { return !a.Value.Exists() })
}

func (a Action) eval(old item.Item) (item.Value, error) {
	if a.Value == nil {
		return item.Value{}, nil
	}
	v, err := a.Value.Eval(old)
	if _, copied := a.Value.(Path); copied && !v.Exists() {
		err = errMissingOperand
	}
	return v, err
}

// Constants yields the top-level attributes that the update sets to values from its request.
func (u Update) Constants() iter.Seq2[string, item.Value] {
	return func(yield func(string, item.Value) bool) {
		for _, a := range u.actions {
			if l, ok := a.Value.(Literal); ok && len(a.Path) == 1 && !yield(a.Path[0].Name, item.Value(l)) {
				return
			}
		}
	}
}

// Size returns the bytes that the update may write whatever the item holds: the name of each attribute
// that it assigns, and each value as often as it is used. It stops counting once past item.MaxSize.
func (u Update) Size() (size int) {
	for _, a := range u.actions {
		if a.assigns() {
			size = addLiterals(size+len(a.Path[0].Name), a.Value)
		}
	}
	return size
}

func addLiterals(size int, operand Operand) int {
	if size > item.MaxSize {
		return size
	}
	switch o := operand.(type) {
	case Literal:
		return size + item.Value(o).Size()
	case Call:
		return addLiterals(addLiterals(size, o.Left), o.Right)
	}
	return size
}

func (a Action) assigns() bool {
	call, _ := a.Value.(Call)
	return a.Value != nil && call.Function != Discard
}

// Touches reports whether the update may look at an attribute, or change it.
func (u Update) Touches(name string) bool {
	return slices.ContainsFunc(u.actions, func(a Action) bool { return a.Path[0].Name == name || reads(a.Value, name) })
}

// OnlyRemoves reports whether the update has actions and all of them take
// something away. Such an update does not create a missing item.
func (u Update) OnlyRemoves() bool {
	return len(u.actions) > 0 && !slices.ContainsFunc(u.actions, Action.assigns)
}
