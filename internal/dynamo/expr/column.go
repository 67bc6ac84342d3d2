package expr

import (
	"cmp"
	"strconv"

	"github.com/anillodb/anillo/internal/dynamo/item"
)

// ColumnName returns what PartiQL calls the value at a path: the path from its last name on.
func (p Path) ColumnName() (name string) {
	for _, step := range p {
		name = cmp.Or(step.Name, name+"["+strconv.Itoa(step.Index)+"]")
	}
	return name
}

// Flatten returns the values at some paths as PartiQL shows them.
func Flatten(paths []Path, it item.Item) item.Item {
	attributes := []item.Attribute{}
	for _, path := range paths {
		if v := path.Get(it); v.Exists() {
			attributes = append(attributes, item.Attribute{Name: path.ColumnName(), Value: v})
		}
	}
	return item.New(attributes...)
}
