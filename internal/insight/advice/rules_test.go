package advice_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/cql/draft"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight/advice"
)

func judge(script string) *advice.Report {
	d := draft.New()
	for line, text := range syntax.Statements(script) {
		d.Add(draft.Place{File: "test.cql", Line: line}, text)
	}
	return d.Advise()
}

// advise judges a script of which nothing may be refused.
func advise(t rapid.TB, script string) *advice.Report {
	t.Helper()
	report := judge(script)
	if len(report.Refused) > 0 {
		t.Fatalf("%+v in\n%s", report.Refused, script)
	}
	return report
}

func rules(r *advice.Report) (names []string) {
	for _, f := range r.Findings {
		names = append(names, f.Rule)
	}
	return names
}

const (
	series  = "CREATE TABLE t (k text, at timeuuid, v int, PRIMARY KEY (k, at))"
	daily   = "CREATE TABLE t (k text, day date, at timeuuid, v int, PRIMARY KEY ((k, day), at))"
	plain   = "CREATE TABLE t (k text, c int, v int, tags set<text>, PRIMARY KEY (k, c));"
	windows = "compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'HOURS', 'compaction_window_size': 6}"
	take    = "DELETE FROM t WHERE k = ? AND day = ? AND at = ?;"
	read    = "SELECT v FROM t WHERE k = ?;"
	write   = "INSERT INTO t (k, c, v) VALUES (?, ?, ?);"
	guarded = "UPDATE t SET v = ? WHERE k = ? AND at = ? IF v = ?;"
	twoDCs  = "CREATE KEYSPACE app WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 3, 'west': 3};"
	simple  = "CREATE KEYSPACE s WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};"
)

// keyed defines a table by the columns of its partition key and its clustering columns.
func keyed(name, partition, clustering string) string {
	names := func(columns string) string { return regexp.MustCompile(` \w+(,|$)`).ReplaceAllString(columns, "$1") }
	return fmt.Sprintf("CREATE TABLE %s (%s, %s, note text, PRIMARY KEY ((%s), %s));", name, partition, clustering, names(partition), names(clustering))
}

// Each case trips one rule, whose fix has the given text, and has near misses that trip none.
var cases = []struct {
	rule, trips, fix string
	misses           []string
}{
	{"unbounded-partition", series, "PRIMARY KEY ((k, day), at)", []string{
		daily,
		"CREATE TABLE t (k text, time_bucket int, at timeuuid, PRIMARY KEY ((k, time_bucket), at))",
		series + " WITH default_time_to_live = 86400 AND " + windows,
	}},
	{"unbounded-partition", "CREATE TABLE events (birthday text, at timestamp, order_id uuid, PRIMARY KEY (birthday, at, order_id))", "day date", []string{
		"CREATE TABLE orders (id uuid PRIMARY KEY); CREATE TABLE events (k text, at timestamp, order_id uuid, PRIMARY KEY (k, at, order_id))",
	}},
	// A bucket is known by the word that its name ends in.
	{"unbounded-partition", keyed("spins", "slot_machine text", "at timeuuid"), "((slot_machine, day), at)", []string{
		keyed("journal", "stream text, partition_nr bigint", "at timeuuid"),
		keyed("events", `k text, "timeSlot" int`, "at timeuuid"),
		keyed("events", "k text, date_created text", "at timeuuid"),
		keyed("events", "k text, chunk_no int", "at timeuuid"),
	}},
	{"unbounded-partition", keyed("events", "window_sensor text, day_of_week int", "at timeuuid"), "day date", nil},
	{"unbounded-partition", keyed("events", "bucket_name text", "at timeuuid"), "day date", nil},
	{"unbounded-partition", keyed("readings", "sensor text", "taken date"), "((sensor, year), taken)", []string{
		"CREATE TABLE views (page text, day date, n counter, PRIMARY KEY (page, day))",
		keyed("vacancies", "hotel text", "night date, room int"),
	}},
	{"unbounded-partition", keyed("readings", "sensor text", "taken date, seq int"), "((sensor, month), taken, seq)", nil},
	// A timeuuid may be no more than an id.
	{"unbounded-partition", keyed("messages", "channel_id timeuuid", "message_id timeuuid"), "day date", []string{
		keyed("repairs", "id timeuuid", "segment_id timeuuid"),
		keyed("plans", "id timeuuid", "step int") + keyed("plans_by_site", "site text", "id timeuuid"),
	}},
	// People are slow, and a job or a trip ends.
	{"unbounded-partition", keyed("user_events", "user_id uuid", "at timeuuid"), "day date", []string{
		keyed("ownership_history", "product_id uuid", "transfer_time timestamp"),
		keyed("purchase_events", "user_id uuid", "at timeuuid"),
		keyed("devices", "user_id uuid", "at timestamp"),
		keyed("comments_by_video", "videoid uuid", "at timeuuid"),
		keyed("events", "trip_id uuid", "at timestamp"),
		keyed("messages", "username text", "at timeuuid"),
		keyed("notices", "team uuid", "id timeuuid"),
		series + "; INSERT INTO t (k, at) VALUES (?, ?) USING TTL ?",
		keyed("tokens", "k text", "expires timestamp, n int"),
	}},
	{"unbounded-partition", keyed("t", "host text", "kind text, at timeuuid"), "((host, day), kind, at)", []string{
		keyed("t", "shard_id int", "kind text, at timestamp, n bigint"),
	}},
	{"unbounded-partition", series + ";" + guarded, "day date", []string{
		series + "; BEGIN BATCH " + guarded + "INSERT INTO t (k, at) VALUES (?, ?); APPLY BATCH",
	}},
	{"unbounded-partition", keyed("metrics", "name text", "ts bigint"), "((name, day), ts)", []string{
		keyed("locks", "host text", "epoch bigint"),
		keyed("metrics", "name text", "rank bigint"),
	}},
	{"unbounded-partition", "CREATE TABLE hits (page text, minute timestamp, n counter, PRIMARY KEY (page, minute))", "((page, day), minute)", []string{
		"CREATE TABLE hits (page text, hour timestamp, n counter, PRIMARY KEY (page, hour))",
	}},
	{"unbounded-partition", keyed("metrics_5m", "zone text", "window_start timestamp"), "day date", []string{
		keyed("metrics", "zone text, yyyy int", "window_start timestamp"),
		keyed("metrics_1d", "zone text", "window_start timestamp"),
		keyed("metrics", "zone text", "hour timestamp"),
		keyed("metrics", "league text, season text", "window_start timestamp"),
	}},
	{"unbounded-partition", keyed("audit_log", "tenant_id uuid", "at timeuuid"), "day date", []string{keyed("audit_log", "form_id uuid", "at timeuuid")}},
	{"few-values", keyed("orders_by_status", "status text", "order_id uuid"), "((status, shard), order_id)", []string{
		keyed("orders", "user_id uuid, status text", "order_id uuid"),
		keyed("settings", "type text", "id uuid"),
		keyed("birds_by_type", "type text", "bird_id int"),
		keyed("cities", "country text", "city text"),
		keyed("queue", "queue_type int", "message_id bigint"),
	}},
	{"few-values", keyed("accounts", "paying boolean, country text", "email text"), "((paying, country, shard), email)", nil},
	{"date-key", keyed("logs_by_day", "day date", "at timeuuid"), "((day, shard), at)", []string{
		keyed("logs", "day date, shard int", "at timeuuid"),
		keyed("audit_log", "month text", "at timeuuid"),
		keyed("holidays", "day date", "id uuid"),
		keyed("events", "due_date date", "id uuid"),
	}},
	{"scan", "CREATE TABLE t (id uuid PRIMARY KEY, status text); SELECT * FROM t WHERE status = ? ALLOW FILTERING", "((status, shard), id)", nil},
	// Many people write to one partition, however slowly.
	{"timestamp-collision", "CREATE TABLE comments (post_id uuid, created_at timestamp, author_id uuid, PRIMARY KEY (post_id, created_at))", "event_id", []string{
		"CREATE TABLE comments (user_id uuid, created_at timestamp, post_id uuid, PRIMARY KEY (user_id, created_at))",
		"CREATE TABLE forecasts (id text, day date, at timestamp, road_id text, PRIMARY KEY ((id, day), at))",
	}},
	{"timestamp-collision", keyed("messages", "username text", "at timestamp"), "event_id", nil},
	{"timestamp-collision", keyed("trades", "symbol text, day date", "at timestamp"), "event_id", []string{
		"CREATE TABLE t (sensor text, day date, at timestamp, celsius float, PRIMARY KEY ((sensor, day), at))",
		keyed("events", "k text, day date", "window_start timestamp"),
	}},
	{"timestamp-collision", strings.Replace(daily, "timeuuid", "timestamp, shop_id int", 1) + " WITH CLUSTERING ORDER BY (at DESC)", "(at DESC, event_id ASC)", []string{
		daily,
		strings.Replace(daily, "timeuuid", "timestamp", 1),
		"CREATE TABLE events (day date, at timestamp, n counter, PRIMARY KEY (day, at))",
		"CREATE TABLE events (day date, hour timestamp, mean double, PRIMARY KEY (day, hour))",
	}},
	{"null-writes", plain + "INSERT INTO t (k, c, v) VALUES (?, ?, null)", "INSERT INTO app.t (k, c, ", []string{plain + write}},
	{"queue", daily + ";" + take + "SELECT v FROM t WHERE k = ? AND day = ? AND at < now() LIMIT 1", "AND at <= ?", []string{
		daily + ";" + take + "SELECT v FROM t WHERE k = ? AND day = ? AND at > ? LIMIT 1",
		daily + "; DELETE FROM t WHERE k = ? AND day = ?; SELECT v FROM t WHERE k = ? AND day = ? LIMIT 1",
		plain + read + "DELETE FROM t WHERE k = ? AND c = ?",
	}},
	{"compaction", daily + " WITH default_time_to_live = 7776000", "'DAYS', 'compaction_window_size': 3}", []string{
		daily + " WITH default_time_to_live = 604800 AND " + windows,
		"CREATE TABLE sessions (id uuid PRIMARY KEY) WITH default_time_to_live = 7776000",
	}},
	{"compaction", daily + " WITH default_time_to_live = 2592000 AND " + windows, "'DAYS', 'compaction_window_size': 1}", nil},
	{"compaction", daily + " WITH default_time_to_live = 3600 AND " + windows, "'MINUTES', 'compaction_window_size': 2}", nil},
	{"compaction", daily + " WITH " + windows + ";" + take, "SizeTiered", []string{daily + " WITH " + windows}},
	{"compaction", "CREATE TABLE t (k int PRIMARY KEY) WITH " + windows, "SizeTiered", []string{
		"CREATE TABLE t (k int PRIMARY KEY) WITH " + windows + "; INSERT INTO t (k) VALUES (?) USING TTL 86400",
	}},
	{"scan", plain + "SELECT * FROM t WHERE v = 1 ALLOW FILTERING", "PRIMARY KEY (v, k, c)", []string{
		plain + "CREATE INDEX ON t (v); SELECT * FROM t WHERE v = 1",
	}},
	{"scan", plain + "SELECT * FROM t", "PRIMARY KEY (shard, k, c)", []string{
		plain + "SELECT * FROM t LIMIT 10", plain + "SELECT * FROM t WHERE token(k) > ? AND token(k) <= ?", plain + "SELECT * FROM system.local",
		plain + "SELECT * FROM t; INSERT INTO t (k, c) VALUES ('a', 1)",
	}},
	{"scan", plain + "SELECT * FROM t WHERE tags CONTAINS ? ALLOW FILTERING", "PRIMARY KEY (tags_element, k, c)", nil},
	{"scan", "CREATE TABLE t (k int PRIMARY KEY, m map<text, int>); SELECT * FROM t WHERE m CONTAINS KEY ? ALLOW FILTERING", "m_key text", nil},
	{"scan", daily + "; SELECT * FROM t WHERE v = ? ALLOW FILTERING", "PRIMARY KEY ((v, day), k, at)", nil},
	{"scan", "CREATE TABLE t (id uuid PRIMARY KEY, who text, at timestamp); SELECT * FROM t WHERE who = ? AND at > ? ALLOW FILTERING", "PRIMARY KEY (who, at, id)", nil},
	{"scan", "CREATE TABLE t (k int PRIMARY KEY, n counter); SELECT * FROM t WHERE n > ? ALLOW FILTERING", "No key can hold a counter", nil},
	{"filter", plain + "SELECT * FROM t WHERE k = ? AND tags CONTAINS ? ALLOW FILTERING", "PRIMARY KEY ((k, tags_element), c)", nil},
	{"filter", plain + "SELECT * FROM t WHERE k = ? AND v > ? ALLOW FILTERING", "PRIMARY KEY (k, v, c)", []string{
		plain + "SELECT * FROM t WHERE k = ? AND c > ? ALLOW FILTERING",
	}},
	{"count", plain + "SELECT count(*) FROM t WHERE k = ?", "total counter", []string{
		plain + "SELECT count(*) FROM t WHERE k = ? AND c > ? AND c < ?",
	}},
	{"consistency", plain + "CONSISTENCY QUORUM;" + write + "CONSISTENCY ONE;" + read, "LOCAL_QUORUM", []string{
		plain + "CONSISTENCY QUORUM;" + write + read,
		plain + write + "CONSISTENCY ONE;" + read,
		strings.Replace(simple, "2", "1", 1) + plain + "CONSISTENCY ONE;" + write + read,
	}},
	{"consistency", twoDCs + plain + "CONSISTENCY LOCAL_QUORUM;" + write + "CONSISTENCY QUORUM;" + read, "LOCAL_QUORUM", []string{
		twoDCs + plain + "CONSISTENCY LOCAL_QUORUM;" + write + read,
	}},
	{"simple-strategy", twoDCs + simple, "'east': 2, 'west': 2}", []string{simple, twoDCs}},
}

func TestRulesOnFiles(t *testing.T) {
	for _, c := range cases {
		report := advise(t, c.trips)
		if !slices.Equal(rules(report), []string{c.rule}) || !strings.Contains(report.Findings[0].Fix, c.fix) {
			t.Errorf("%s\nwant %s with %s, got %+v", c.trips, c.rule, c.fix, report.Findings)
			continue
		}
		// The fix must be CQL that the server takes, and must add no finding.
		if fixed := advise(t, c.trips+";\n"+report.Findings[0].Fix); len(fixed.Findings) > 1 {
			t.Errorf("%s\nafter the fix: %+v", c.trips, fixed.Findings)
		}
		for _, script := range c.misses {
			if found := advise(t, script).Findings; len(found) > 0 {
				t.Errorf("%s\nwant nothing, got %+v", script, found)
			}
		}
	}
}

func TestWhatAFileCannotTellIsANote(t *testing.T) {
	for script, reason := range map[string]string{
		keyed("readings", "sensor text, monat text", "at timestamp"):              "monat may be a time bucket",
		keyed("logs", "giorno int", "ora timeuuid"):                               "giorno may be a time bucket",
		keyed("findings", "category text", "created_at timestamp"):                "nothing in its names",
		"CREATE TABLE t (k text, at timeuuid, clerk_id int, PRIMARY KEY (k, at))": "nothing in its names",
		keyed("activity", "user_id uuid", "at timestamp"):                         "by hand",
		keyed("events", "parcel_id uuid", "at timestamp"):                         "by hand",
		keyed("messages", "room text", "at timeuuid"):                             "by hand",
		keyed("trips_by_truck", "truck text", "at timestamp"):                     "may be few",
		series + " WITH default_time_to_live = 1209600 AND " + windows:            "TTL of 14 days",
	} {
		if r := advise(t, simple+script); len(r.Findings) > 0 || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], reason) {
			t.Errorf("%s\nwant a note with %q, got %+v", script, reason, r)
		}
	}
	waived := keyed("activity", "user_id uuid", "at timestamp") + "ALTER TABLE activity WITH comment = 'waive unbounded-partition: a few a day'"
	if r := advise(t, simple+waived); len(r.Findings)+len(r.Notes) > 0 {
		t.Errorf("a waiver leaves %+v", r)
	}
}

func TestASeriesWithTwoFaultsIsOneFinding(t *testing.T) {
	f := advise(t, keyed("trades", "symbol text", "at timestamp")).Findings
	if len(f) != 1 || !strings.Contains(f[0].Evidence, "overwrite") || !strings.Contains(f[0].Fix, "((symbol, day), at, event_id)") {
		t.Errorf("got %+v", f)
	}
}

func TestOneTableMendsATimeSeries(t *testing.T) {
	report := advise(t, "CREATE TABLE log (k text, at timestamp, PRIMARY KEY (k, at)) WITH default_time_to_live = 2592000; CREATE TABLE log_by_day (k int PRIMARY KEY)")
	want := `-- Set day to the start of the row's day, and read the buckets that a range covers.
-- Give each event a new event_id.
CREATE TABLE app.log_by_day_2 (
    k text,
    day date,
    at timestamp,
    event_id uuid,
    PRIMARY KEY ((k, day), at, event_id)
) WITH default_time_to_live = 2592000
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 1};`
	if f := report.Findings; !slices.Equal(rules(report), []string{"timestamp-collision", "compaction"}) || f[0].Fix != want {
		t.Errorf("got %+v", f)
	}
}

// randomModel draws a table and a query on it. The server refuses some of them.
func randomModel(t *rapid.T) string {
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	names := rapid.Permutation([]string{"id", "day", "hour", "at", "shard", "total", "event_id", "status", `"Odd ""name"""`, `"select"`}).Draw(t, "names")[:6]
	partition := rapid.IntRange(1, 2).Draw(t, "partition")
	key := partition + rapid.IntRange(0, 2).Draw(t, "clustering")
	counters := one("", "", "", "", "counter")
	var columns, where []string
	for i, name := range names {
		typ := one("text", "int", "date", "timestamp", "timeuuid", "frozen<set<int>>")
		if i >= key {
			typ = cmp.Or(counters, one(typ, typ, "duration", "list<text>", "map<text, frozen<list<int>>>"))
		}
		restrictions := []string{" = ?", " = ?", " > ?"}
		if strings.HasPrefix(typ, "map") {
			restrictions = []string{" CONTAINS ?", " CONTAINS KEY ?", "[?] = ?"}
		} else if strings.HasPrefix(typ, "list") {
			restrictions = []string{" CONTAINS ?"}
		}
		if rapid.Bool().Draw(t, "restricted") {
			where = append(where, name+one(restrictions...))
		}
		if i >= key && key > partition {
			typ += one("", "", " static")
		}
		columns = append(columns, name+" "+typ)
	}
	options := []string{"comment = ''", one("gc_grace_seconds = 0", windows, "compaction = {'class': 'LeveledCompactionStrategy'}")}
	if counters == "" {
		options = append(options, "default_time_to_live = "+one("0", "60", "86400", "31536000"))
	}
	if key > partition {
		options = append(options, "CLUSTERING ORDER BY ("+names[partition]+one(" ASC)", " DESC)"))
	}
	primary := append([]string{"(" + strings.Join(names[:partition], ", ") + ")"}, names[partition:key]...)
	return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) WITH %s;\nSELECT %s FROM %[1]s %[6]s ALLOW FILTERING;\n",
		one("t", "events", "messages"), strings.Join(columns, ", "), strings.Join(primary, ", "), strings.Join(options, " AND "),
		one("*", "*", "count(*)"), strings.TrimSuffix("WHERE "+strings.Join(where, " AND "), "WHERE "))
}

func TestEveryFixRunsAndBringsNoFinding(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		model := randomModel(r)
		if refused := judge(model).Refused; len(refused) > 0 {
			r.Skip(refused)
		}
		for _, f := range advise(r, model).Findings {
			for _, after := range advise(r, model+f.Fix).Findings {
				if after.Subject != f.Subject || f.Rule == "compaction" && after.Rule == f.Rule {
					r.Fatalf("%s%s\nleaves %+v", model, f.Fix, after)
				}
			}
		}
	})
}

func TestWaiverNeedsItsRuleAndAReason(t *testing.T) {
	for comment, want := range map[string]struct{ reason, note string }{
		"Logins. waive unbounded-partition: a few a day; see the wiki": {reason: "a few a day"},
		"waive unbounded-partition":                                    {note: "gives no reason"},
		"waive unbounded: a few a day":                                 {note: "not a rule"},
		"waive scan: a nightly job":                                    {},
	} {
		r := advise(t, simple+series+" WITH comment = '"+comment+"'")
		notes := strings.Join(r.Notes, "")
		if r.Findings[0].Waived != want.reason || (r.Open() == 0) != (want.reason != "") || !strings.Contains(notes, want.note) || (notes == "") != (want.note == "") {
			t.Errorf("%s: got %+v", comment, r)
		}
	}
}

func TestAFindingSaysHowToMakeItGo(t *testing.T) {
	model := series + " WITH comment = 'Ana''s';"
	f := advise(t, model).Findings[0]
	_, drop, _ := strings.Cut(f.Afterwards, "then ")
	if left := advise(t, model+f.Fix+drop).Findings; len(left) > 0 {
		t.Errorf("after %q: %+v", f.Afterwards, left)
	}
	if !strings.Contains(f.Waiver, "Ana''s") || advise(t, model+f.Waiver).Open() > 0 {
		t.Errorf("the waiver is %s", f.Waiver)
	}
}

func TestTheShortenerIsWellModelled(t *testing.T) {
	script, err := os.ReadFile("../../../examples/shortener/schema.cql")
	if err != nil {
		t.Fatal(err)
	}
	if found := advise(t, string(script)).Findings; len(found) > 0 {
		t.Errorf("got %+v", found)
	}
}
