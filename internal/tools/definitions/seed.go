package definitions

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/itemfile"
	"github.com/anillodb/anillo/internal/tools/datafile"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A seed is items that wait for their table.
type seed struct {
	Position
	// table is "" if the file's name must tell.
	table string
	// records is nil if the file is still to be parsed.
	records []*tree.Node
	// inFolder is set for a file that nobody named, which may have nothing to do with DynamoDB.
	// It is likely to if it looks like a list of items.
	inFolder, likely bool
}

func (r *reader) awaitTable(s seed) {
	r.seeds = append(r.seeds, s)
	if s.records != nil || s.likely {
		r.found++
	}
}

// readWrites reads the input of batch-write-item, put-item or transact-write-items, which name their tables.
func (r *reader) readWrites(document *tree.Node, named bool) (known bool) {
	add := func(at Position, table string, records ...*tree.Node) {
		r.awaitTable(seed{Position: at, table: table, records: records, inFolder: !named})
		known = true
	}
	for _, n := range cmp.Or(document.Get("TransactItems"), document).OneOrMany() {
		if put := cmp.Or(n.Get("Put"), n); put.Get("TableName").Is(tree.String) && put.Get("Item").Is(tree.Map) {
			add(put.Position, put.Get("TableName").Text, put.Get("Item"))
			continue
		}
		for table, requests := range cmp.Or(n.Get("RequestItems"), n).Members() {
			if slices.ContainsFunc(requests.Elements(), func(request *tree.Node) bool { return request.Get("PutRequest") != nil }) {
				add(requests.Position, table, requests)
			}
		}
	}
	return known
}

// holdsItems tells a file of items from YAML that was meant to be something else.
func holdsItems(documents []*tree.Node) bool {
	return !slices.ContainsFunc(documents, func(n *tree.Node) bool {
		isList := n.Is(tree.List) || n.Get("Items").Is(tree.List)
		isLine := n.Is(tree.Map) && !isYAML(n.File)
		return !isList && !isLine
	})
}

func (r *reader) assignSeeds() {
	// A table that has an error is missing, and its items need no error of their own.
	complete := len(r.Errors) == 0
	for _, s := range r.seeds {
		table := r.tableOf(s)
		switch {
		case table != nil:
			r.addSeed(table, s)
		case !complete:
		case s.table != "" && (!s.inFolder || len(r.Tables) > 0):
			r.fail(s.Errorf("it has items for the table %s, %s", s.table, r.amongTables("which")))
		case !s.inFolder:
			r.fail(s.Errorf("it is no %s; if it has items, it is named after a table %s", formats, r.amongTables("that")))
		case s.table != "" || s.likely && (len(r.Tables) > 0 || len(r.Scripts) == 0):
			r.warn(s.Position, "it is passed over: if it has items, they are for a table %s", r.amongTables("that"))
		}
	}
}

func (r *reader) amongTables(pronoun string) string {
	if len(r.Tables) == 0 {
		return pronoun + " no file defines"
	}
	names := slices.Sorted(maps.Keys(r.byName))
	return pronoun + " is not among those defined: " + strings.Join(names[:min(len(names), maxErrorsShown)], ", ")
}

// seedAffixes are what a file's name may have besides its table's: 01-users.seed.json is for users.
var seedAffixes = regexp.MustCompile(`(?i)^\d+[-_.]|^seed[-_.]|[-_.](seeds?|data|items)$`)

// tableOf returns nil unless exactly one table is meant.
func (r *reader) tableOf(s seed) *Table {
	if s.table != "" {
		return r.byName[s.table]
	}
	name := datafile.PlainName(filepath.Base(s.File))
	name = strings.TrimSuffix(name, filepath.Ext(name))
	if table := r.byName[name]; table != nil {
		return table
	}
	for _, candidate := range []string{name, seedAffixes.ReplaceAllString(name, "")} {
		matches := slices.DeleteFunc(slices.Clone(r.Tables), func(t *Table) bool {
			return candidate == "" || !strings.EqualFold(t.Name, candidate) && !strings.EqualFold(t.LogicalID, candidate)
		})
		if len(matches) == 1 {
			return matches[0]
		}
	}
	if !s.inFolder && len(r.Tables) == 1 {
		return r.Tables[0]
	}
	return nil
}

func (r *reader) addSeed(table *Table, s seed) {
	if s.records == nil {
		var err error
		if s.records, err = r.parseFile(s.File); err != nil {
			r.fail(err)
		}
	}
	for i, n := range s.records {
		// The reply of a scan lacks the key, which an item with an attribute called Items has.
		if items := n.Get("Items"); items.Is(tree.List) && n.Get(table.Keys[0]) == nil {
			if i == len(s.records)-1 && !cmp.Or(n.Get("LastEvaluatedKey"), n.Get("NextToken")).Missing() {
				r.warn(n.Position, "%v", itemfile.ErrUnfinishedScan)
			}
			n = items
		}
		r.addItems(table, n.OneOrMany())
	}
}

func (r *reader) addItems(table *Table, records []*tree.Node) {
	for _, n := range records {
		it, err := toItem(n, table.Keys)
		if err != nil {
			r.fail(n.Errorf("an item of %s: %w", table.Name, err))
			continue
		}
		table.Items = append(table.Items, Item{n.Position, it})
	}
}

// toItem tells DynamoDB JSON from plain JSON by the partition key, whose own value is never a map.
func toItem(n *tree.Node, keys []string) (it item.Item, err error) {
	if n.Get(keys[0]) == nil {
		n = cmp.Or(n.Get("PutRequest", "Item"), n.Get("Item"), n)
	}
	if !n.Is(tree.Map) {
		return nil, errors.New("it must be a map of attributes, not " + n.Kind.String())
	}
	if n.Get("DeleteRequest") != nil && n.Len() == 1 {
		return nil, errors.New("it is a DeleteRequest, and a new table has nothing to delete")
	}
	for _, key := range keys {
		if n.Get(key).Missing() {
			return nil, errors.New("it lacks the key " + key)
		}
	}
	if err := checkValues(n); err != nil {
		return nil, err
	}
	if !n.Get(keys[0]).Is(tree.Map) {
		n = n.Transform(withType)
	}
	text := n.AppendJSON(nil)
	if err := json.Unmarshal(text, &it); err != nil {
		return nil, cmp.Or(explain(text), err)
	}
	return it, nil
}

// unclearNumber is one that the versions of YAML read in different ways, and that is often meant as text: 010, 0x1F or 1_000.
var unclearNumber = regexp.MustCompile(`^[-+]?0[^.eE]|_`)

// checkValues also keeps an item that is far too large from being converted, since each value takes a byte or more.
func checkValues(n *tree.Node) error {
	count := 0
	fault := n.Find(func(value *tree.Node) bool {
		count++
		return count > 2*item.MaxSize || value.Is(tree.Number) && unclearNumber.MatchString(value.Text)
	})
	switch {
	case fault == nil:
		return nil
	case count > 2*item.MaxSize:
		return fmt.Errorf("it is larger than %d KB", item.MaxSize>>10)
	}
	return fmt.Errorf("%s is unclear: put it in quotes for a string, or write the number in plain decimals", fault.Text)
}

// explain names the attribute that is wrong, as an import does.
func explain(text []byte) error {
	records, err := itemfile.OpenJSON(bytes.NewReader(itemfile.AppendLine(nil, text)))
	if err != nil {
		return err
	}
	record, err := records.Next()
	return cmp.Or(record.Err, err)
}

// withType spells a plain value as DynamoDB JSON, as the SDKs' document clients do.
func withType(n *tree.Node) *tree.Node {
	switch n.Kind {
	case tree.Null:
		return n.Map().Set("NULL", n.Scalar(tree.Bool, "true"))
	case tree.Bool:
		return n.Map().Set("BOOL", n)
	case tree.Number:
		return n.Map().Set("N", n.Scalar(tree.String, n.Text))
	case tree.Binary:
		return n.Map().Set("B", n)
	case tree.List:
		return n.Map().Set("L", n.Transform(withType))
	case tree.Map:
		return n.Map().Set("M", n.Transform(withType))
	}
	return n.Map().Set("S", n)
}
