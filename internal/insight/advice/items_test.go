package advice

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/schema"
)

// keysOf makes keys of strings, with so many items under each of some values.
func keysOf(partition, sort string, each int, values ...string) ItemKeys {
	k := ItemKeys{Partition: []Attribute{{partition, "S"}}}
	if sort != "" {
		k.Sort = []Attribute{{sort, "S"}}
	}
	for _, value := range values {
		for i := range each {
			k.Sample.Add(value, fmt.Sprint(i))
		}
	}
	return k
}

func indexed(partition string, each int, values ...string) *ItemTable {
	index := &ItemIndex{Name: "gsi", ItemKeys: keysOf(partition, "", each, values...), Projection: "ALL"}
	return &ItemTable{Name: "Orders", ItemKeys: keysOf("id", "", 0), Indexes: []*ItemIndex{index}}
}

func withLocalIndex(name string, keys ItemKeys, ttl string) *ItemTable {
	index := &ItemIndex{Name: "lsi", Local: true, ItemKeys: keysOf(keys.Partition[0].Name, "other", 0), Projection: "ALL"}
	return &ItemTable{Name: name, ItemKeys: keys, Indexes: []*ItemIndex{index}, TTL: ttl}
}

func judge(in Input) *Report {
	in.State = &metadata.State{Schema: new(schema.Snapshot)}
	if in.Usage == nil {
		in.Usage = new(insight.Usage)
	}
	return Check(&in)
}

func ruleNames(r *Report) string {
	var names []string
	for _, f := range r.Findings {
		names = append(names, f.Rule)
	}
	return strings.Join(names, " ")
}

func TestRulesOnDynamoDBKeys(t *testing.T) {
	plain := func(name string, keys ItemKeys) *ItemTable { return &ItemTable{Name: name, ItemKeys: keys} }
	for name, c := range map[string]struct {
		table *ItemTable
		live  bool
		want  string
	}{
		"named a status":      {table: indexed("orderStatus", 0), want: "few-values"},
		"named a flag":        {table: indexed("is_paid", 0), want: "few-values"},
		"the id of a status":  {table: indexed("statusId", 0)},
		"named a country":     {table: indexed("country", 0), want: "few-values"},
		"a status and an id":  {table: indexed("userId_status", 0)},
		"a sparse marker":     {table: indexed("reminderFlag", 0)},
		"a sharded status":    {table: indexed("status", 1, "OPEN#1", "OPEN#7")},
		"many states":         {table: indexed("state", 1, strings.Fields("AL AK AZ AR CA CO CT DE FL GA HI")...)},
		"constants":           {table: indexed("GSI1PK", 2, "STATUS#open", "SHIPPED"), want: "few-values"},
		"a model's few users": {table: indexed("GSI1PK", 9, "USER#ana", "USER#raj")},
		"a model's airports":  {table: indexed("GSI1PK", 5, "LIM", "MAD")},
		"few colours":         {table: indexed("colour", 100, "red", "blue"), live: true, want: "few-values"},
		"too few to tell":     {table: indexed("colour", 20, "red", "blue"), live: true},
		"a test's tenants":    {table: indexed("tenantId", 100, "a", "b"), live: true},
		"a test of paging":    {table: plain("Pages", keysOf("pk", "sk", 300, "a")), live: true},
		"a table by status":   {table: plain("Orders", keysOf("status", "id", 0)), want: "few-values"},
		"one item for each":   {table: plain("Orders", keysOf("status", "", 0))},
		"settings by kind":    {table: plain("AppSettings", keysOf("kind", "id", 0))},

		"named a day":       {table: indexed("created_date", 0), want: "date-key"},
		"a click's day":     {table: indexed("clickDate", 0), want: "date-key"},
		"an id and a day":   {table: indexed("orderid_date", 0)},
		"a table by day":    {table: plain("Events", keysOf("yyyymmdd", "id", 0)), want: "date-key"},
		"labelled dates":    {table: indexed("GSI1PK", 1, "DAY#2030-03-01", "DAY#2030-03-02"), want: "date-key"},
		"birthdays":         {table: indexed("birthDate", 1, "1990-03-01")},
		"a film's year":     {table: indexed("year", 0)},
		"whole timestamps":  {table: indexed("date", 1, "2030-03-01T10:11:12Z")},
		"a date with an id": {table: indexed("GSI1PK", 1, "oven#2030-03-01", "fridge#2030-03-01")},

		"a series":         {table: withLocalIndex("Readings", keysOf("deviceId", "timestamp", 0), ""), want: "growing-collection"},
		"a tenant's audit": {table: withLocalIndex("AuditLog", keysOf("tenantId", "createdAt", 0), ""), want: "growing-collection"},
		"of unknown pace":  {table: withLocalIndex("Findings", keysOf("category", "createdAt", 0), "")},
		"that expires":     {table: withLocalIndex("Readings", keysOf("deviceId", "timestamp", 0), "ttl")},
		"in buckets":       {table: withLocalIndex("Readings", keysOf("deviceIdAndDay", "timestamp", 0), "")},
		"no local index":   {table: plain("Readings", keysOf("deviceId", "timestamp", 0))},
		"a person's notes": {table: withLocalIndex("Notes", keysOf("userId", "createdAt", 0), "")},
		"seen to grow":     {table: withLocalIndex("Notes", keysOf("userId", "createdAt", LargeCollection, "u1"), ""), live: true, want: "growing-collection"},
	} {
		if r := judge(Input{Live: c.live, Items: []*ItemTable{c.table}}); ruleNames(r) != c.want {
			t.Errorf("%s: want %q, got %+v", name, c.want, r.Findings)
		}
	}
}

func TestACollectionIsMeasured(t *testing.T) {
	for p, want := range map[Partition]string{
		{"pk = 'a'", 2e9, 0}:   "has 2.0 GB",
		{"pk = 'a'", 9e6, 500}: "grows by 43.2 MB a day",
		{"pk = 'a'", 9e6, 100}: "",
	} {
		r := judge(Input{
			Live: true, Items: []*ItemTable{withLocalIndex("Shop", keysOf("pk", "sk", 0), "")},
			Collections: map[insight.TableName]Partition{{Table: "Shop"}: p},
		})
		if slices.ContainsFunc(r.Findings, func(f Finding) bool { return strings.Contains(f.Evidence, want) }) != (want != "") {
			t.Errorf("%+v: got %+v", p, r.Findings)
		}
	}
}

func TestWorkersCopiesShareAFindingAndNotTheirCounts(t *testing.T) {
	in := Input{Live: true, Usage: new(insight.Usage)}
	for worker := range 100 {
		table := indexed("status", 0)
		table.Keyspace = schema.NamespaceKeyspace(fmt.Sprint(worker))
		table.Tags = map[string]string{"anillo:waive:few-value": "a typo"}
		in.Items = append(in.Items, table)
		in.Usage.AddPages(insight.Pages{PageShape: insight.PageShape{Keyspace: table.Keyspace, Table: table.Name, Scan: true}, Runs: 1, Read: 5000})
	}
	if r := judge(in); ruleNames(r) != "few-values" || !strings.Contains(r.Findings[0].Evidence, "100 namespaces") || len(r.Notes) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestTheIndexForARequestHasNoCrowdedKey(t *testing.T) {
	for shape, want := range map[insight.PageShape]string{
		{Scan: true, Attribute: "email", Type: "S", Equal: true}:  `[{"AttributeName":"email","KeyType":"HASH"}]`,
		{Scan: true, Attribute: "status", Type: "S", Equal: true}: `{"AttributeName":"shard","KeyType":"HASH"},{"AttributeName":"status","KeyType":"RANGE"}`,
		{Scan: true, Attribute: "id", Type: "S", Equal: true}:     "Query the table itself",
		{Index: "gsi", Attribute: "paid"}:                         `{"AttributeName":"statusShard","KeyType":"HASH"},{"AttributeName":"paidMatch","KeyType":"RANGE"}`,
	} {
		in := Input{Live: true, Usage: new(insight.Usage), Items: []*ItemTable{indexed("status", 0)}}
		shape.Table = "Orders"
		in.Usage.AddPages(insight.Pages{PageShape: shape, Runs: minRuns, Read: 5000})
		if r := judge(in); !slices.ContainsFunc(r.Findings, func(f Finding) bool { return strings.Contains(f.Fix, want) }) {
			t.Errorf("%+v: got %+v", shape, r.Findings)
		}
	}
}

func TestATagWaives(t *testing.T) {
	for tag, want := range map[[2]string]int{
		{"anillo:waive:few-values", "few orders"}:       0,
		{"anillo:waive:few-values:gsi", "few orders"}:   0,
		{"anillo:waive:few-values:other", "few orders"}: 1,
		{"anillo:waive:few-values", " "}:                1,
		{"anillo:waive:scan", "a nightly job"}:          1,
	} {
		table := indexed("status", 0)
		table.Tags = map[string]string{tag[0]: tag[1]}
		if r := judge(Input{Items: []*ItemTable{table}}); r.Open() != want {
			t.Errorf("%q: got %+v", tag, r)
		}
	}
}

func TestANameStaysTextInAFix(t *testing.T) {
	dashed := indexed("status", 0)
	dashed.Name = "--debug"
	if fix := judge(Input{Items: []*ItemTable{dashed}}).Findings[0].Fix; !strings.Contains(fix, "--table-name=--debug") {
		t.Errorf("got %s", fix)
	}
	fix := judge(Input{Items: []*ItemTable{indexed("it's\n$(its) status", 0)}}).Findings[0].Fix
	if strings.Count(fix, "\n") != 3 || !strings.Contains(fix, `"it'\''s\n$(its) statusShard"`) {
		t.Errorf("got %s", fix)
	}
}
