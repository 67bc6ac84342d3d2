package dynamo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	newOnDemand = `{'TableName':'new','BillingMode':'PAY_PER_REQUEST',` + simpleKey
	indexOnP    = `{'IndexName':'idx','KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],'Projection':{'ProjectionType':'ALL'}`
	provisioned = `'ProvisionedThroughput':{'ReadCapacityUnits':%d,'WriteCapacityUnits':%d}`
)

func describeTab(c *simulation.Cluster, d *doors, n *simulation.Node) *tableDescription {
	var out struct{ Table *tableDescription }
	c.Must(d.do(n, "DescribeTable", &out, `{'TableName':'tab'}`))
	return out.Table
}

func TestADescriptionTellsOfPastChanges(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		// The clock starts at midnight. Dates are shown as hours from then.
		hour := func(date float64) any {
			if date == 0 {
				return "never"
			}
			return int(date-946684800) / 3600
		}
		for _, step := range []struct {
			at           time.Duration
			change, want string
		}{
			{1, `'BillingMode':'PAY_PER_REQUEST'`, "PAY_PER_REQUEST since 0, up never, down never, 0 today, warm 12000/4000, class never"},
			{2, `'BillingMode':'PROVISIONED',` + fmt.Sprintf(provisioned, 9, 9), "PROVISIONED since 0, up never, down never, 0 today, warm 12000/4000, class never"},
			{3, fmt.Sprintf(provisioned, 20000, 9), "PROVISIONED since 0, up 3, down never, 0 today, warm 20000/4000, class never"},
			{4, fmt.Sprintf(provisioned, 5, 5), "PROVISIONED since 0, up 3, down 4, 1 today, warm 20000/4000, class never"},
			{5, fmt.Sprintf(provisioned, 6, 4), "PROVISIONED since 0, up 5, down 5, 2 today, warm 20000/4000, class never"},
			{23, `'TableClass':'STANDARD'`, "PROVISIONED since 0, up 5, down 5, 2 today, warm 20000/4000, class never"},
			{24, `'TableClass':'STANDARD_INFREQUENT_ACCESS'`, "PROVISIONED since 0, up 5, down 5, 0 today, warm 20000/4000, class 24"},
			{25, fmt.Sprintf(provisioned, 1, 1), "PROVISIONED since 0, up 5, down 25, 1 today, warm 20000/4000, class 24"},
			{50, `'BillingMode':'PAY_PER_REQUEST'`, "PAY_PER_REQUEST since 50, up 5, down 25, 0 today, warm 20000/4000, class 24"},
		} {
			n.Skew(step.at * time.Hour)
			c.Must(d.do(n, "UpdateTable", nil, `{'TableName':'tab',`+step.change+`}`))
			table := describeTab(c, d, n)
			billing, units, warm := table.BillingModeSummary, table.ProvisionedThroughput, table.WarmThroughput
			got := fmt.Sprintf("%s since %v, up %v, down %v, %d today, warm %d/%d, class %v", billing.BillingMode, hour(billing.LastUpdateToPayPerRequestDateTime),
				hour(units.LastIncreaseDateTime), hour(units.LastDecreaseDateTime), *units.NumberOfDecreasesToday,
				warm.ReadUnitsPerSecond, warm.WriteUnitsPerSecond, hour(table.TableClassSummary.LastUpdateDateTime))
			if got != step.want {
				c.T.Errorf("after %s:\ngot  %s\nwant %s", step.change, got, step.want)
			}
		}
	})
}

// A settingRequest asks for a setting, which messages about it must name.
type settingRequest struct{ name, operation, body string }

func (r settingRequest) send(d *doors, n *simulation.Node) error {
	return d.do(n, r.operation, nil, onStream(d, n, r.body))
}

// protections ask for what no node provides.
var protections = []settingRequest{
	{"SSESpecification", "CreateTable", newOnDemand + `,'SSESpecification':{'Enabled':true}}`},
	{"SSESpecification", "UpdateTable", `{'TableName':'tab','SSESpecification':{'Enabled':true}}`},
	{"resource polic", "CreateTable", `{'TableName':'other','BillingMode':'PAY_PER_REQUEST',` + simpleKey + `,'ResourcePolicy':'{}'}`},
	{"resource polic", "PutResourcePolicy", `{'ResourceArn':'` + arnPrefix + `tab','Policy':'{}'}`},
	{"resource polic", "PutResourcePolicy", `{'ResourceArn':'STREAM','Policy':'{}'}`},
	{"contributor insights", "UpdateContributorInsights", `{'TableName':'tab','ContributorInsightsAction':'ENABLE'}`},
}

func onStream(d *doors, n *simulation.Node, body string) string {
	return strings.ReplaceAll(body, "STREAM", streamARN(d.server(n).store.Catalog.Table("tab").Stream))
}

func TestAProtectionIsShownOnlyWithoutLogins(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		var log bytes.Buffer
		d.server(n).logger = slog.New(slog.NewTextHandler(&log, nil))
		shown := func() string {
			var insights struct{ ContributorInsightsStatus string }
			c.Must(d.do(n, "DescribeContributorInsights", &insights, `{'TableName':'tab'}`))
			policy := func(arn string) bool {
				return d.do(n, "GetResourcePolicy", nil, `{'ResourceArn':%q}`, onStream(d, n, arn)) == nil
			}
			return fmt.Sprintln(describeTab(c, d, n).SSEDescription != nil, policy(arnPrefix+"tab"), policy("STREAM"), insights.ContributorInsightsStatus)
		}
		for _, p := range protections {
			c.Must(p.send(d, n))
			if warnings := strings.Count(log.String(), p.name); warnings != 1 {
				c.T.Errorf("%d warnings of %s in %s", warnings, p.name, &log)
			}
		}
		if got := shown(); got != "true true true ENABLED\n" {
			c.T.Errorf("without logins: %s", got)
		}

		key := logIn(c, d, n, auth.Alter)
		c.Must(d.server(n).auth.Update(c.T.Context(), func(roles *auth.Directory) error {
			roles.Role(key.Role).SetGranted(auth.Keyspace(catalog.Keyspace), auth.Create)
			return nil
		}))
		d.sign = signer(key, time.Now())
		for _, p := range protections {
			err := p.send(d, n)
			if !is(err, "ValidationException") || !strings.Contains(err.Error(), p.name) {
				c.T.Errorf("with logins, %s: %v", p.body, err)
			}
		}
		if got := shown(); got != "false false false DISABLED\n" {
			c.T.Errorf("with logins: %s", got)
		}
		c.Must(d.do(n, "UpdateTable", nil, `{'TableName':'tab','SSESpecification':{'Enabled':false}}`))
	})
}

func TestNoSettingIsStoredBelowItsLevel(t *testing.T) {
	for _, level := range []metadata.Level{metadata.Level1, metadata.Level2} {
		simulation.Test(t, 1, func(c *simulation.Cluster) {
			d := &doors{}
			c.Attach = d.attach
			c.Must(c.Add("a", cluster.Config{HoldLevel: level}))
			n := c.Node("a")
			units := fmt.Sprintf(provisioned, 5, 5)
			c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab',`+simpleKey+`,`+units+`,'GlobalSecondaryIndexes':[`+indexOnP+`,`+units+`}],`+
				`'StreamSpecification':{'StreamEnabled':true,'StreamViewType':'KEYS_ONLY'}}`))
			for _, change := range []string{
				fmt.Sprintf(provisioned, 9, 1),
				`'GlobalSecondaryIndexUpdates':[{'Update':{'IndexName':'idx',` + fmt.Sprintf(provisioned, 9, 1) + `}}]`,
				`'TableClass':'STANDARD_INFREQUENT_ACCESS'`,
				`'BillingMode':'PAY_PER_REQUEST'`,
			} {
				c.Must(d.do(n, "UpdateTable", nil, `{'TableName':'tab',`+change+`}`))
			}
			for _, p := range append([]settingRequest{
				{"OnDemandThroughput", "UpdateTable", `{'TableName':'tab','OnDemandThroughput':{'MaxReadRequestUnits':1}}`},
				{"WarmThroughput", "CreateTable", newOnDemand + `,'GlobalSecondaryIndexes':[` + indexOnP + `,'WarmThroughput':{'ReadUnitsPerSecond':13000}}]}`},
			}, protections...) {
				err := p.send(d, n)
				if !is(err, "ValidationException") || !strings.Contains(err.Error(), p.name) || !strings.Contains(err.Error(), "needs feature level 3") {
					c.T.Errorf("at level %d, %s: %v", level, p.body, err)
				}
			}

			// These are the fields that the first release reads.
			var released struct {
				Name, Created, Keys, Class, Stream any
				Indexes                            []struct{ Name, Keys, Projection any }
			}
			stored := json.NewDecoder(bytes.NewReader(n.Cluster.State().Schema.Table(catalog.Keyspace, "tab").Extension))
			stored.DisallowUnknownFields()
			c.Must(stored.Decode(&released))
			if got := describeTab(c, d, n).WarmThroughput.Status; got != statusActive {
				c.T.Errorf("at level %d, the warm throughput's status is %s", level, got)
			}
		})
	}
}
