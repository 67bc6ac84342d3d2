package dynamo

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/simulation"
)

// logIn locks the node's door, and returns a key of a new role that has permissions on the table "tab".
func logIn(c *simulation.Cluster, d *doors, n *simulation.Node, p auth.Permission) auth.AccessKey {
	authority, role := auth.New(auth.Config{Cluster: n.Cluster, Now: n.Now}), fmt.Sprintf("role%d", p)
	d.server(n).auth = authority
	c.Must(authority.Update(c.T.Context(), func(roles *auth.Directory) error {
		return roles.Create(&auth.Role{Name: role, Login: true, Grants: []auth.Grant{{On: auth.Table(catalog.Keyspace, "tab"), Permissions: p}}})
	}))
	key, err := authority.CreateAccessKey(c.T.Context(), role)
	c.Must(err)
	return key
}

// signer signs as the server checks. test/drivers shows that the AWS SDK agrees.
func signer(key auth.AccessKey, at time.Time) func(*http.Request, string) {
	return func(r *http.Request, body string) {
		date := at.UTC().Format(signingTime)
		s := signature{scope: []string{date[:8], region, "dynamodb", "aws4_request"}, headers: []string{"host", "x-amz-target"}}
		r.Header.Set("X-Amz-Date", date)
		r.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s/%s, SignedHeaders=host;x-amz-target, Signature=%s",
			signingAlgorithm, key.ID, strings.Join(s.scope, "/"), s.compute(key.Secret, date, r, []byte(body))))
	}
}

func TestASignatureLastsFifteenMinutes(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		key := logIn(c, d, n, auth.Select)
		for minutes, good := range map[time.Duration]bool{-16: false, -14: true, 14: true, 16: false} {
			d.sign = signer(key, time.Now().Add(minutes*time.Minute))
			if err := d.do(n, "ListTables", nil, `{}`); (err == nil) != good || !good && !strings.Contains(err.Error(), "Signature expired") {
				c.T.Errorf("signed %d minutes from now: %v", minutes, err)
			}
		}
	})
}

func TestEachRequestNeedsItsPermissions(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const key, both = `'TableName':'tab','Key':{'p':{'S':'a'}}`, auth.Select | auth.Modify
		const absent, where = key + `,'ConditionExpression':'attribute_not_exists(p)'`, ` FROM tab WHERE p = 1`
		requests := []struct {
			needs           auth.Permission
			operation, body string
		}{
			{auth.Select, "GetItem", key},
			{auth.Select, "Scan", `'TableName':'tab'`},
			{auth.Select, "BatchGetItem", `'RequestItems':{'tab':{'Keys':[{'p':{'S':'a'}}]}}`},
			{auth.Select, "TransactGetItems", `'TransactItems':[{'Get':{` + key + `}}]`},
			{auth.Select, "TransactWriteItems", `'TransactItems':[{'ConditionCheck':{` + absent + `}}]`},
			{auth.Select, "ExecuteStatement", `'Statement':'SELECT *` + where + `'`},
			{auth.Select, "ExecuteTransaction", `'TransactStatements':[{'Statement':'EXISTS(SELECT *` + where + ` AND v = 1)'}]`},
			{auth.Select, "ExecuteTransaction", `'TransactStatements':[{'Statement':'SELECT *` + where + `'}]`},
			{auth.Select, "DescribeStream", fmt.Sprintf(`'StreamArn':%q`, streamARN(d.server(n).store.Catalog.Table("tab").Stream))},
			{auth.Modify, "DeleteItem", absent},
			{auth.Modify, "BatchWriteItem", `'RequestItems':{'tab':[{'DeleteRequest':{'Key':{'p':{'S':'a'}}}}]}`},
			{auth.Modify, "TransactWriteItems", `'TransactItems':[{'Delete':{` + key + `}}]`},
			{auth.Modify, "ExecuteStatement", `'Statement':'DELETE` + where + `'`},
			{auth.Modify, "ExecuteStatement", `'Statement':'` + where + ` SET v = 1'`},
			{auth.Modify, "ExecuteTransaction", `'TransactStatements':[{'Statement':'DELETE` + where + `'}]`},
			{both, "ExecuteTransaction", `'TransactStatements':[{'Statement':'DELETE` + where + `','ReturnValuesOnConditionCheckFailure':'ALL_OLD'}]`},
			{both, "DeleteItem", key + `,'ReturnValues':'ALL_OLD'`},
			{both, "DeleteItem", absent + `,'ReturnValuesOnConditionCheckFailure':'ALL_OLD'`},
			{both, "ExecuteStatement", `'Statement':'DELETE` + where + ` RETURNING ALL OLD *'`},
			{auth.Alter, "UpdateTable", `'TableName':'tab','DeletionProtectionEnabled':false`},
			{auth.Alter, "TagResource", `'ResourceArn':'` + arnPrefix + `tab','Tags':[{'Key':'k','Value':'v'}]`},
			{auth.Alter, "UpdateTimeToLive", `'TableName':'tab','TimeToLiveSpecification':{'Enabled':true,'AttributeName':'t'}`},
			{auth.Create, "CreateTable", `'TableName':'new','BillingMode':'PAY_PER_REQUEST',` + simpleKey},
			{auth.Drop, "DeleteTable", `'TableName':'tab'`},
		}
		for _, held := range []auth.Permission{auth.Select, auth.Modify, both, auth.Alter, auth.Drop} {
			d.sign = signer(logIn(c, d, n, held), time.Now())
			for _, r := range requests {
				if err := d.do(n, r.operation, nil, `{`+r.body+`}`); is(err, "AccessDeniedException") != (held&r.needs != r.needs) {
					c.T.Errorf("with %v, %s %s: %v", held, r.operation, r.body, err)
				}
			}
		}
	})
}

// A backup outlives its table, so no permission on a table of that name opens it.
func TestNobodyReadsThroughABackupWhatTheyMayNot(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const (
			named    = `'BackupArn':'` + arnPrefix + `tab/backup/00946684800000-0123456789ab'`
			restore  = named + `,'TargetTableName':'new'`
			recovery = `'SourceTableName':'tab','TargetTableName':'new','UseLatestRestorableTime':true`
			enable   = `'TableName':'tab','PointInTimeRecoverySpecification':{'PointInTimeRecoveryEnabled':true}`
		)
		table, keyspace := auth.Table(catalog.Keyspace, "tab"), auth.Keyspace(catalog.Keyspace)
		key := logIn(c, d, n, auth.Select)
		d.sign = signer(key, time.Now())
		for _, r := range []struct {
			operation, body             string
			lacksOnTable, lacksKeyspace auth.Permission
		}{
			{"CreateBackup", `'TableName':'tab','BackupName':'mine'`, auth.Select, auth.Select},
			{"DescribeBackup", named, 0, auth.Select},
			{"DeleteBackup", named, 0, auth.Drop},
			{"RestoreTableFromBackup", restore, 0, auth.Select},
			{"RestoreTableFromBackup", restore, 0, auth.Create},
			{"RestoreTableToPointInTime", recovery, auth.Select, auth.Select},
			{"RestoreTableToPointInTime", recovery, 0, auth.Create},
			{"UpdateContinuousBackups", enable, auth.Alter, auth.Alter},
		} {
			c.Must(d.server(n).auth.Update(c.T.Context(), func(roles *auth.Directory) error {
				roles.Role(key.Role).SetGranted(table, table.Applicable()&^r.lacksOnTable)
				roles.Role(key.Role).SetGranted(keyspace, keyspace.Applicable()&^r.lacksKeyspace)
				return nil
			}))
			if err := d.do(n, r.operation, nil, `{`+r.body+`}`); !is(err, "AccessDeniedException") {
				c.T.Errorf("%s without %v: %v", r.operation, r.lacksKeyspace, err)
			}
		}
	})
}

func TestEachStatementOfABatchNeedsItsPermissions(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const both = auth.Select | auth.Modify
		statements := map[string]auth.Permission{
			`'Statement':'SELECT * FROM tab WHERE p = ?'`:                                               auth.Select,
			`'Statement':'DELETE FROM tab WHERE p = ?'`:                                                 auth.Modify,
			`'Statement':'DELETE FROM tab WHERE p = ? RETURNING ALL OLD *'`:                             both,
			`'Statement':'DELETE FROM tab WHERE p = ?','ReturnValuesOnConditionCheckFailure':'ALL_OLD'`: both,
		}
		for _, held := range []auth.Permission{auth.Select, auth.Modify, both} {
			d.sign = signer(logIn(c, d, n, held), time.Now())
			for statement, needs := range statements {
				var reply struct{ Responses []struct{ Error reason } }
				c.Must(d.do(n, "BatchExecuteStatement", &reply, `{'Statements':[{`+statement+`,'Parameters':[{'S':'a'}]}]}`))
				want := ""
				if held&needs != needs {
					want = "AccessDenied"
				}
				if got := reply.Responses[0].Error.Code; got != want {
					c.T.Errorf("with %v, %s: got %q, want %q", held, statement, got, want)
				}
			}
		}
	})
}

func TestPermissionsBeginAndEndWithTheirTable(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		reader, creator := logIn(c, d, n, auth.Select), logIn(c, d, n, auth.Drop)
		authority, table := d.server(n).auth, auth.Table(catalog.Keyspace, "tab")
		c.Must(authority.Update(c.T.Context(), func(roles *auth.Directory) error {
			roles.Role(creator.Role).SetGranted(auth.Keyspace(catalog.Keyspace), auth.Create)
			return nil
		}))
		// A node may die between any two states, so each must be right.
		n.Cluster.Watch(func(_, s *metadata.State) {
			exists, roles := catalog.TableIn(s.Schema, catalog.Keyspace, "tab") != nil, auth.Load(s)
			if read, owned := roles.Role(reader.Role).Granted(table), roles.Role(creator.Role).Granted(table); read != 0 || (owned == table.Applicable()) != exists {
				c.T.Errorf("the table exists: %v; the old reader has %q, and the creator %q", exists, read, owned)
			}
		})
		d.sign = signer(creator, time.Now())
		c.Must(d.do(n, "DeleteTable", nil, `{'TableName':'tab'}`))
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab','BillingMode':'PAY_PER_REQUEST',`+simpleKey+`}`))
		c.Must(d.do(n, "Scan", nil, `{'TableName':'tab'}`))
	})
}
