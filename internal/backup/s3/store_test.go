package s3

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

// A laxStore is an S3 server that takes the headers of a lock and ignores them.
type laxStore struct {
	mu      sync.Mutex
	objects map[string][]byte
}

func (s *laxStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, query := strings.TrimPrefix(r.URL.Path, "/bucket/"), r.URL.Query()
	switch data, found := s.objects[key]; {
	case r.Method == http.MethodPut:
		s.objects[key], _ = io.ReadAll(r.Body)
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case query.Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult>")
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			if strings.HasPrefix(key, query.Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(s.objects[key]))
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case query.Has("versions") || query.Has("retention"):
		w.WriteHeader(http.StatusNotImplemented)
		fmt.Fprint(w, "<Error><Code>NotImplemented</Code></Error>")
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		http.ServeContent(w, r, "", time.Now(), strings.NewReader(string(data)))
	}
}

func openAt(t *testing.T, server http.Handler) *Bucket {
	front := httptest.NewServer(server)
	t.Cleanup(front.Close)
	b, err := Open("s3://bucket?endpoint="+front.URL, environment)
	check(t, err)
	return b
}

// verdict returns what a repository's status says of one rule.
func verdict(t *testing.T, r *repo.Repository, rule string) repo.Check {
	t.Helper()
	checks, err := r.Status(t.Context())
	check(t, err)
	return checks[slices.IndexFunc(checks, func(c repo.Check) bool { return c.Rule == rule })]
}

func TestAStoreThatIgnoresLocksIsNotImmutable(t *testing.T) {
	b := openAt(t, &laxStore{objects: map[string][]byte{}})
	r, err := repo.Open(t.Context(), b, repo.Options{Passphrase: "secret", Create: true, Retention: 30 * 24 * time.Hour})
	check(t, err)
	made, err := r.Create(t.Context(), repo.Full, snapshotOf([]byte("data")))
	check(t, err)
	if !made.LockedUntil.IsZero() || !strings.Contains(made.Warning, "not locked") {
		t.Errorf("the backup is %+v", made)
	}
	if c := verdict(t, r, "1 immutable"); c.Met {
		t.Errorf("%+v", c)
	}
}

func TestATransferThatStallsTimesOut(t *testing.T) {
	b := openAt(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			w.Header().Set("Content-Length", strconv.Itoa(100))
			_, _ = w.Write([]byte("<"))
			w.(http.Flusher).Flush()
		}
		<-t.Context().Done()
	}))
	b.watchdog.answerTimeout, b.watchdog.stallTimeout = 20*time.Millisecond, 20*time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, getting := b.Get(ctx, "dir/object", 0, 0)
	_, listing := b.List(ctx, "dir")
	putting := b.Put(ctx, "dir/object", make([]byte, 8<<20), time.Time{})
	for _, err := range []error{getting, listing, putting} {
		if err == nil || !strings.Contains(err.Error(), "timed out") {
			t.Errorf("got %v", err)
		}
	}
}
