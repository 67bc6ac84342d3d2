package backup_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/backup"
	backupnode "github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/vfs"
)

const passphrase = "correct horse"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A node is a running node with clients of its three doors.
type node struct {
	accessKey string // names the namespace of DynamoDB requests
	*anillo.Node
	t    *testing.T
	api  *admin.Client
	conn *client.Conn
}

// start starts a node, in memory unless the configuration has a folder.
func start(t *testing.T, config anillo.Config) *node {
	t.Helper()
	n := &node{t: t, Node: anillotest.New(t, anillotest.Configure(func(c *anillo.Config) {
		config.InMemory, config.Logger, config.PeriodicSync = config.Dir == "", c.Logger, !*freeze
		config.ReadTimeout, config.WriteTimeout = time.Minute, time.Minute
		*c = config
	}))}
	n.api = admin.NewClient(n.AdminAddr(), nil)
	t.Cleanup(n.api.Close)
	var err error
	n.conn, err = client.Dial(t.Context(), n.CQLAddr(), client.Options{User: config.Superuser, Password: config.SuperuserPassword})
	check(t, err)
	t.Cleanup(func() { _ = n.conn.Close() })
	return n
}

// grow starts more nodes that join n, each with the configuration that config gives.
func (n *node) grow(more int, config func() anillo.Config) []*node {
	nodes := []*node{n}
	for range more {
		c := config()
		c.Join = []string{n.PeerAddr()}
		nodes = append(nodes, start(n.t, c))
	}
	return nodes
}

func inMemory() anillo.Config { return anillo.Config{} }

// cql runs statements at ALL, and returns the sorted first column of the last one.
func (n *node) cql(script string, args ...any) (column []string) {
	n.t.Helper()
	for text := range strings.SplitSeq(fmt.Sprintf(script, args...), ";") {
		var result *client.Result
		var err error
		await(n.t, "the nodes to see each other", func() bool {
			result, err = n.conn.Query(n.t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.All)})
			return !cqlerr.Is(err, cqlerr.CodeUnavailable)
		})
		if err != nil {
			n.t.Fatalf("%s: %v", text, err)
		}
		column = nil
		for _, r := range result.Rows {
			column = append(column, string(r[0]))
		}
	}
	slices.Sort(column)
	return column
}

func (n *node) expect(want []string, query string, args ...any) {
	n.t.Helper()
	if got := n.cql(query, args...); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		n.t.Fatalf("%s:\n got %q\nwant %q", fmt.Sprintf(query, args...), got, want)
	}
}

// dynamo sends a request, and decodes the reply into out unless that is nil.
func (n *node) dynamo(operation, body string, out any) error {
	return n.post("DynamoDB_20120810.", operation, body, out)
}

func (n *node) streams(operation, body string, out any) error {
	return n.post("DynamoDBStreams_20120810.", operation, body, out)
}

func (n *node) post(service, operation, body string, out any) error {
	req, err := http.NewRequestWithContext(n.t.Context(), http.MethodPost, "http://"+n.DynamoAddr(), strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("X-Amz-Target", service+operation)
	if n.accessKey != "" {
		req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+n.accessKey+"/")
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", operation, reply)
	} else if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(reply, out)
}

func (n *node) report() (r backupnode.Report) {
	check(n.t, n.api.Get(n.t.Context(), "/api/backups", &r))
	return r
}

// A vault is a repository in a folder.
type vault struct {
	*repo.Repository
	t *testing.T
}

func openVault(t *testing.T, dir string) vault {
	r, err := repo.Open(t.Context(), repo.Folder{FS: vfs.OS, Dir: dir}, repo.Options{Passphrase: passphrase, Create: true})
	check(t, err)
	return vault{r, t}
}

func (v vault) take(n *node, kind repo.Kind) *repo.Backup {
	v.t.Helper()
	b, err := backup.Take(v.t.Context(), n.api.BackupStep, v.Repository, backup.Options{Kind: kind})
	check(v.t, err)
	return b
}

func (v vault) at(b *repo.Backup) *restore.Point {
	v.t.Helper()
	reader, err := v.Read(v.t.Context(), b)
	check(v.t, err)
	p, err := restore.At(reader)
	check(v.t, err)
	return p
}

func (v vault) advanced(b *repo.Backup, to time.Time) *restore.Point {
	v.t.Helper()
	p := v.at(b)
	check(v.t, p.Advance(v.t.Context(), v.Repository, to))
	return p
}

func rehearse(ctx context.Context, b *repo.Reader) (repo.Rows, error) {
	return restore.Rehearse(ctx, b, store.Rebuilder{}, inScratch())
}

func (v vault) drill(b *repo.Backup) repo.Rows {
	v.t.Helper()
	rows, err := rehearse(v.t.Context(), v.at(b).Backup)
	check(v.t, err)
	return rows
}

func inScratch() restore.Scratch { return restore.Scratch{FS: vfs.NewMem(), Dir: "scratch"} }

func restoreFolder(t *testing.T, p *restore.Point) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	_, err := p.RestoreFolder(t.Context(), store.Rebuilder{}, dir, false)
	check(t, err)
	return dir
}

// revive restores a point to a new folder, and starts a node there.
func revive(t *testing.T, p *restore.Point) *node {
	t.Helper()
	return start(t, anillo.Config{Dir: restoreFolder(t, p)})
}

func qualify(text string) (name schema.QualifiedName) {
	name.Keyspace, name.Name, _ = strings.Cut(text, ".")
	return name
}

// restore restores tables into the node's cluster. Names come in pairs: old and new.
func (n *node) restore(p *restore.Point, names ...string) error {
	var copies []*plan.Copy
	for pair := range slices.Chunk(names, 2) {
		c, err := p.Plan(store.Rebuilder{}, qualify(pair[0]), qualify(pair[1]))
		if err != nil {
			return err
		}
		copies = append(copies, c)
	}
	return p.RestoreTables(n.t.Context(), n.api.BackupStep, inScratch(), copies...)
}

// ransom replaces every file of a folder with noise under another name.
func ransom(t *testing.T, dir string) {
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if err := os.WriteFile(path, bytes.Repeat([]byte(rand.Text()), 100), 0o600); err != nil {
			return err
		}
		return os.Rename(path, path+".locked")
	}))
}
