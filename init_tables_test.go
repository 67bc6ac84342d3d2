package anillo_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/testcert"
)

const usersTemplate = `
Parameters: {Stage: {Type: String, Default: dev}}
Resources:
  Users:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Sub ${Stage}-users
      AttributeDefinitions: [{AttributeName: id, AttributeType: N}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      ProvisionedThroughput: {ReadCapacityUnits: 1, WriteCapacityUnits: 1}
      StreamSpecification: {StreamViewType: KEYS_ONLY}
      SSESpecification: {SSEEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      ContributorInsightsSpecification: {Enabled: true}
`

// initFolder returns a folder with the template, and with other files given as a name and then its text.
func initFolder(t *testing.T, files ...string) string {
	t.Helper()
	folder := t.TempDir()
	write(t, filepath.Join(folder, "template.yaml"), usersTemplate)
	for i := 0; i < len(files); i += 2 {
		write(t, filepath.Join(folder, files[i]), files[i+1])
	}
	return folder
}

func users(n int) string {
	var lines strings.Builder
	for id := range n {
		fmt.Fprintf(&lines, `{"id": %d}`+"\n", id)
	}
	return lines.String()
}

// expectOfTable returns the reply to an operation on a table, which must contain a text.
func expectOfTable(t *testing.T, node *anillo.Node, operation, table, want string) string {
	t.Helper()
	request, _ := http.NewRequest(http.MethodPost, "http://"+node.DynamoAddr(), strings.NewReader(`{"TableName": "`+table+`", "ConsistentRead": true}`))
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	if !strings.Contains(string(reply), want) {
		t.Errorf("%s: got %.500s, want %s", operation, reply, want)
	}
	return string(reply)
}

func TestInitLoadsTablesInACluster(t *testing.T) {
	folder := initFolder(t, "users.jsonl", users(100))
	nodes := anillotest.NewCluster(t, 3, anillotest.InitParameter("Stage", "test"),
		anillotest.InitPaths(filepath.Join(folder, "users.jsonl"), filepath.Join(folder, "template.yaml")))
	for operation, want := range map[string]string{
		"Scan":                        `"Count":100`,
		"DescribeTable":               `"StreamViewType":"KEYS_ONLY"`,
		"DescribeTimeToLive":          `"AttributeName":"expires"`,
		"DescribeContinuousBackups":   `"PointInTimeRecoveryStatus":"ENABLED"`,
		"DescribeContributorInsights": `"ContributorInsightsStatus":"ENABLED"`,
	} {
		expectOfTable(t, nodes[0], operation, "test-users", want)
	}
}

func TestInitTakesWhatDescribeTableGives(t *testing.T) {
	described := expectOfTable(t, anillotest.New(t, anillotest.Init(initFolder(t))), "DescribeTable", "dev-users", "KeySchema")
	path := filepath.Join(t.TempDir(), "table.json")
	write(t, path, described)
	expectOfTable(t, anillotest.New(t, anillotest.Init(path)), "DescribeTable", "dev-users", `"SSEType":"KMS"`)
}

// The script can grant only what exists, and the items are far more than the table's capacity.
func TestInitLoadsTablesWithLoginsTLSAndThrottling(t *testing.T) {
	id := testcert.New(t)
	certificate, err := tls.X509KeyPair(id.CertPEM, id.KeyPEM)
	if err != nil {
		t.Fatal(err)
	}
	open(t, anillo.Config{
		InMemory: true, DynamoThrottle: true, Auth: true, SuperuserPassword: "x", TLS: &tls.Config{Certificates: []tls.Certificate{certificate}},
		Init: initFolder(t, "users.json", users(1000), "grants.cql", `CREATE ROLE ann; GRANT SELECT ON dynamodb."dev-users" TO ann;`),
	})
}

func TestInitResumesAfterABadItem(t *testing.T) {
	config := anillo.Config{Dir: t.TempDir(), Init: initFolder(t, "users.json", users(30)+`{"id": "text"}`)}
	if _, err := anillo.Open(config); err == nil || !strings.Contains(err.Error(), "users.json:31: an item of dev-users: ") {
		t.Fatalf("got %v", err)
	}
	write(t, filepath.Join(config.Init, "users.json"), users(31))
	expectOfTable(t, open(t, config), "Scan", "dev-users", `"Count":31`)
}

func TestInitKeepsGoingPastTablesAndItems(t *testing.T) {
	config := anillo.Config{InMemory: true, Init: initFolder(t,
		"a.yaml", strings.Replace(usersTemplate, "${Stage}", "${Unknown}", 1),
		"b.json", `{"TableName": "refused", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}]}`,
		"users.json", `{"id": "text"} {"name": "no key"}`+users(3))}
	if _, err := anillo.Open(config); err == nil || !strings.Contains(err.Error(), "a.yaml:7: Users.TableName cannot be resolved") {
		t.Errorf("got %v", err)
	}
	config.InitKeepGoing = true
	expectOfTable(t, open(t, config), "Scan", "dev-users", `"Count":3`)
}

func TestInitRunsAFolderOfScriptsWhateverLiesBesideThem(t *testing.T) {
	folder := initFolder(t,
		"broken.json", `{"KeySchema": [`,
		"refused.json", `{"TableName": "refused", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}]}`,
		"users.json", `{"id": "text"}`+users(3),
		"schema.cql", "CREATE TABLE t (k int PRIMARY KEY);")
	config := anillo.Config{InMemory: true, Init: folder, InitKeyspace: "shop"}
	expectOfTable(t, open(t, config), "Scan", "dev-users", `"Count":3`)

	write(t, filepath.Join(folder, "schema.cql"), "CREATE NOTHING;")
	if _, err := anillo.Open(config); err == nil || !strings.Contains(err.Error(), "schema.cql:1") {
		t.Errorf("got %v", err)
	}
}

func TestInitEnablesRecoveryOnANodeThatArchives(t *testing.T) {
	backup := anillo.BackupConfig{Repo: t.TempDir(), Passphrase: "x", Archive: time.Hour}
	node := open(t, anillo.Config{Dir: t.TempDir(), Init: initFolder(t), Backup: backup})
	expectOfTable(t, node, "DescribeContinuousBackups", "dev-users", `"PointInTimeRecoveryStatus":"ENABLED"`)
}
