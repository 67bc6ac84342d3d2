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
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
)

func TestAKilledRestoreLeavesNothingInScratch(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE shop.cards (number text PRIMARY KEY, scan text);
		INSERT INTO shop.cards (number, scan) VALUES ('1', '`+strings.Repeat("secret", 1<<18)+`')`))
	place, scratch := t.TempDir(), t.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "anillo", append([]string{"backup", "--repo", place}, args...)...)
		cmd.Env = append(os.Environ(), "ANILLO_PASSPHRASE=secret")
		return cmd
	}
	if out, err := command("create", "--host", node.AdminAddr()).CombinedOutput(); err != nil {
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
	restore := command("restore", "--table", "shop.cards=again", "--scratch", scratch, "--host", front.Listener.Addr().String())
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
