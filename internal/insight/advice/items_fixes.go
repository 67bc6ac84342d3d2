package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// A fix for a DynamoDB table is a command of the AWS CLI. Its JSON is what a template has, too.

const (
	// shards suits up to 10,000 write units a second.
	shards = 10
	// maxStem leaves room for a suffix within the 255 characters of a name.
	maxStem = 240
)

func shardedKey(k *ItemKeys) (key Attribute, duty string) {
	old := k.Partition[0].Name
	key = Attribute{old + "Shard", "S"}
	return key, fmt.Sprintf("Set %q to the value of %q, \"#\" and a hash of the item's key modulo %d. Query all %[3]d and merge the results.", key.Name, old, shards)
}

func (t *items) shardedIndex(x *ItemIndex, f Finding) Finding {
	key, duty := shardedKey(&x.ItemKeys)
	sharded := *x
	sharded.Name = t.newIndexName(key.Name)
	sharded.Partition = []Attribute{key}
	f.Subject = t.subject(x.Name)
	f.Fix = commented([]string{duty}, t.createIndex(&sharded))
	f.Afterwards = fmt.Sprintf("The finding stays for as long as this index does. Set the new attribute on the old items, move the queries, then delete %s.", x.Name)
	return f
}

func (t *items) shardedTable(f Finding) Finding {
	key, duty := shardedKey(&t.ItemKeys)
	return t.replaced(f, []Attribute{key}, duty)
}

func (t *items) withoutLocalIndexes(f Finding) Finding {
	const duty = "A global index has no such limit, but its reads are eventually consistent. If old items can go, a TTL is enough instead."
	return t.replaced(f, t.Partition, duty)
}

// replaced adds the fix of a new table, whose indexes are all global.
func (t *items) replaced(f Finding, partition []Attribute, duty string) Finding {
	keys := ItemKeys{Partition: partition, Sort: t.Sort}
	attributes := slices.Concat(partition, t.Sort)
	var indexes []indexJSON
	for _, x := range t.Indexes {
		global := *x
		if x.Local {
			global.Partition = partition
		}
		attributes = slices.Concat(attributes, global.Partition, global.Sort)
		indexes = append(indexes, global.json())
	}
	options := []string{
		"--billing-mode PAY_PER_REQUEST",
		"--attribute-definitions " + shellJSON(definitionsOf(attributes)),
		"--key-schema " + shellJSON(keys.json()),
	}
	if indexes != nil {
		options = append(options, "--global-secondary-indexes "+shellJSON(indexes))
	}
	f.Subject = t.Name
	f.Fix = commented([]string{duty}, command("create-table", t.Name[:min(len(t.Name), maxStem)]+"-v2", options...))
	f.Afterwards = "The finding stays for as long as this table does. Give the new one its other settings, move the application and the items, then delete " + t.Name + "."
	return f
}

func (t *items) createIndex(x *ItemIndex) string {
	created := x.json()
	if t.Provisioned {
		created.ProvisionedThroughput = &throughputJSON{5, 5}
	}
	return command("update-table", t.Name,
		"--attribute-definitions "+shellJSON(definitionsOf(slices.Concat(x.Partition, x.Sort))),
		"--global-secondary-index-updates "+shellJSON([]struct{ Create indexJSON }{{created}}))
}

var notInNames = regexp.MustCompile(`[^\w.-]`)

// newIndexName returns a valid name that no index of the table has.
func (t *items) newIndexName(attribute string) string {
	stem := "by-" + notInNames.ReplaceAllString(attribute, "_")
	if attribute == "" {
		stem = "by-shard"
	}
	stem = stem[:min(len(stem), maxStem)]
	name := stem
	for n := 2; t.keysOf(name) != &t.ItemKeys; n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name
}

type (
	attributeJSON  struct{ AttributeName, AttributeType string }
	keyJSON        struct{ AttributeName, KeyType string }
	throughputJSON struct{ ReadCapacityUnits, WriteCapacityUnits int }
	projectionJSON struct {
		ProjectionType   string
		NonKeyAttributes []string `json:",omitempty"`
	}
	indexJSON struct {
		IndexName             string
		KeySchema             []keyJSON
		Projection            projectionJSON
		ProvisionedThroughput *throughputJSON `json:",omitempty"`
	}
)

func (k *ItemKeys) json() (schema []keyJSON) {
	for _, a := range k.Partition {
		schema = append(schema, keyJSON{a.Name, "HASH"})
	}
	for _, a := range k.Sort {
		schema = append(schema, keyJSON{a.Name, "RANGE"})
	}
	return schema
}

func (x *ItemIndex) json() indexJSON {
	return indexJSON{IndexName: x.Name, KeySchema: x.ItemKeys.json(), Projection: projectionJSON{x.Projection, x.Included}}
}

func definitionsOf(attributes []Attribute) (definitions []attributeJSON) {
	for _, a := range attributes {
		if d := (attributeJSON{a.Name, a.Type}); !slices.Contains(definitions, d) {
			definitions = append(definitions, d)
		}
	}
	return definitions
}

func command(operation, table string, options ...string) string {
	name := "--table-name " + table
	if strings.HasPrefix(table, "-") { // It would be taken for an option. Nothing else in a valid name is special.
		name = "--table-name=" + table
	}
	return strings.Join(slices.Insert(options, 0, "aws dynamodb "+operation+" "+name), " \\\n  ")
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func shellJSON(v any) string {
	encoded, _ := json.Marshal(v) // It is only strings and numbers.
	return shellQuote(string(encoded))
}

// commented puts what the application must do ahead of any command.
func commented(duties []string, commands ...string) string {
	var lines []string
	for _, duty := range duties {
		lines = append(lines, "# "+strings.Join(strings.Fields(duty), " "))
	}
	return strings.Join(append(lines, commands...), "\n")
}
