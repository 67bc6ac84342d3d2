//go:build unix

package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
)

func backupCommand(t *testing.T, place string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "anillo", append([]string{"backup", "--repo", place}, args...)...)
	cmd.Env = append(os.Environ(), "ANILLO_PASSPHRASE=secret")
	return cmd
}

func TestVerifyFailsWhenEveryBackupIsGone(t *testing.T) {
	place := t.TempDir()
	if out, err := backupCommand(t, place, "create", "--host", anillotest.New(t).AdminAddr()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if err := os.RemoveAll(filepath.Join(place, "backups")); err != nil {
		t.Fatal(err)
	}
	if out, err := backupCommand(t, place, "verify").CombinedOutput(); err == nil || !bytes.Contains(out, []byte("holds no backup")) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAKilledRestoreLeavesNothingInScratch(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE shop.cards (number text PRIMARY KEY, scan text);
		INSERT INTO shop.cards (number, scan) VALUES ('1', '`+strings.Repeat("secret", 1<<18)+`')`))
	place, scratch := t.TempDir(), t.TempDir()
	if out, err := backupCommand(t, place, "create", "--host", node.AdminAddr()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	// The first rows are sent while the backup's files lie in scratch.
	loading := make(chan struct{})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.AdminAddr()})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte(`"op":"load"`)) {
			close(loading)
			<-r.Context().Done()
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	restore := backupCommand(t, place, "restore", "--table", "shop.cards=again", "--scratch", scratch, "--host", front.Listener.Addr().String())
	if err := restore.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- restore.Wait() }()
	select {
	case err := <-ended:
		t.Fatalf("the restore ended before it sent rows: %v", err)
	case <-loading:
	}
	if err := restore.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-ended
	if left, err := os.ReadDir(scratch); len(left) > 0 || err != nil {
		t.Errorf("left %v (%v)", left, err)
	}
}
