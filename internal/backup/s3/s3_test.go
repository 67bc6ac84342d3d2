package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func environment(name string) string {
	return map[string]string{"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "us-east-1"}[name]
}

func TestPlaces(t *testing.T) {
	for place, want := range map[string]string{
		"s3://":                     "s3://BUCKET/PREFIX",
		"s3://id:key@bucket":        "credentials in the environment",
		"s3://bucket?colour=red":    `not "colour"`,
		"s3://bucket?endpoint=here": "an S3 endpoint is a URL",
		"s3://bucket?credentials=x": "file or instance",
		"s3://bucket":               "set AWS_ACCESS_KEY_ID",
	} {
		if _, err := Open(place, func(string) string { return "" }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", place, err)
		}
	}
}

// freePorts finds ports below those that the kernel hands out, which other tests could take meanwhile.
func freePorts(n int) (ports []int) {
	for port := 20000 + os.Getpid()%500*16; len(ports) < n; port++ {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && l.Close() == nil {
			ports = append(ports, port)
		}
	}
	return ports
}

// startSeaweed runs SeaweedFS on loopback, and returns its S3 endpoint once the bucket "locked" takes objects.
func startSeaweed(t *testing.T) string {
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Skip("SeaweedFS is not installed")
	}
	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	check(t, os.WriteFile(identities, []byte(`{"identities": [{"name": "tester", "actions": ["Admin", "Read", "List", "Write"],
		"credentials": [{"accessKey": "tester", "secretKey": "secret"}]}]}`), 0o600))
	args := []string{"server", "-s3", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-s3.config", identities,
		"-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0", "-master.telemetry=false", "-s3.port.iceberg=0"}
	ports := freePorts(8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &log, &log
	check(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // the end of the test has killed it
			t.Logf("SeaweedFS said:\n%s", log.Bytes()[max(0, log.Len()-4000):])
		}
	})
	endpoint := fmt.Sprint("http://127.0.0.1:", ports[0])
	b, err := Open("s3://locked?endpoint="+endpoint, environment)
	check(t, err)
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		_ = b.client.MakeBucket(t.Context(), "locked", minio.MakeBucketOptions{ObjectLocking: true}) // or it is not up, or has the bucket
		if _, _, _, _, err = b.client.GetObjectLockConfig(t.Context(), "locked"); err == nil {
			err = b.Put(t.Context(), "ready/object", make([]byte, 1<<20), time.Time{})
		}
		if err == nil {
			return endpoint
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// A saboteur is a proxy that turns away every seventh request, and breaks off the
// first answer for each stretch of a pack. While it refuses, no pack gets through.
type saboteur struct {
	proxy                *httputil.ReverseProxy
	requests, laterPages atomic.Int64
	broken               sync.Map
	refuses              atomic.Bool
}

func (s *saboteur) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pack := strings.Contains(r.URL.Path, "/data/")
	if r.URL.Query().Get("continuation-token") != "" {
		s.laterPages.Add(1)
	}
	switch _, again := s.broken.LoadOrStore(r.Method+r.URL.Path+r.Header.Get("Range"), true); {
	case pack && s.refuses.Load():
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusForbidden)
	case pack && !again && r.Method == http.MethodGet:
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("half"))
	case s.requests.Add(1)%7 == 0:
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		s.proxy.ServeHTTP(w, r)
	}
}

func snapshotOf(data []byte) *repo.Snapshot {
	read := func(_ context.Context, offset, length int64) ([]byte, error) {
		return bytes.Clone(data[offset:][:length]), nil
	}
	return &repo.Snapshot{Time: time.Now(), Contents: func() (any, error) { return nil, nil }, Files: []repo.File{{Name: "f", Size: int64(len(data)), Read: read}}}
}

func TestSeaweedFS(t *testing.T) {
	endpoint, err := url.Parse(startSeaweed(t))
	check(t, err)
	s := &saboteur{proxy: httputil.NewSingleHostReverseProxy(endpoint)}
	front := httptest.NewServer(s)
	defer front.Close()
	b, err := Open("s3://locked/a/prefix?endpoint="+front.URL, environment)
	check(t, err)
	b.pageSize = 2

	t.Run("a bucket", func(t *testing.T) { testBucket(t, b) })
	t.Run("a folder behaves the same", func(t *testing.T) { testBucket(t, repo.Folder{FS: vfs.OS, Dir: t.TempDir()}) })
	if s.laterPages.Load() == 0 {
		t.Error("no listing had a second page")
	}

	r, err := repo.Open(t.Context(), b, repo.Options{Passphrase: "secret", Create: true, Retention: time.Hour})
	check(t, err)
	data := make([]byte, 3<<20)
	rand.Read(data)
	full, err := r.Create(t.Context(), repo.Full, snapshotOf(data))
	check(t, err)
	data[0]++
	s.refuses.Store(true)
	if _, err := r.Create(t.Context(), repo.Full, snapshotOf(data)); err == nil {
		t.Fatal("a backup whose packs were refused has succeeded")
	}
	s.refuses.Store(false)
	last, err := r.Create(t.Context(), repo.Incremental, snapshotOf(data))
	check(t, err)
	if verified, err := r.Verify(t.Context()); err != nil || verified.Backups != 2 || last.Parent() != full.ID {
		t.Fatalf("%+v, %v", verified, err)
	}
	expectRestore(t, b, last.ID, data)
	if c := verdict(t, r, "1 immutable"); !c.Met {
		t.Errorf("%+v", c)
	}

	summary := b.key("backups/" + full.ID)
	info, err := b.client.Client.StatObject(t.Context(), b.bucket, summary, minio.StatObjectOptions{})
	check(t, err)
	if b.client.RemoveObject(t.Context(), b.bucket, summary, minio.RemoveObjectOptions{VersionID: info.VersionID}) == nil {
		t.Error("a locked object could be destroyed")
	}
	t.Run("ransomware", func(t *testing.T) { testRansomware(t, b, last.ID, data) })

	b.bucket = "plain"
	check(t, b.client.MakeBucket(t.Context(), b.bucket, minio.MakeBucketOptions{}))
	if err := b.Put(t.Context(), "dir/locked", nil, time.Now().Add(time.Hour)); err == nil || !strings.Contains(err.Error(), "made with Object Lock") {
		t.Errorf("retention in a plain bucket: %v", err)
	}
}

// expectRestore opens a repository afresh, and restores a backup.
func expectRestore(t *testing.T, b repo.Bucket, id string, want []byte) *repo.Repository {
	t.Helper()
	r, err := repo.Open(t.Context(), b, repo.Options{Passphrase: "secret"})
	check(t, err)
	all, err := r.List(t.Context())
	if err != nil || all.Find(id) == nil {
		t.Fatalf("%v, %v", all, err)
	}
	reader, err := r.Read(t.Context(), all.Find(id))
	check(t, err)
	out := vfs.NewMem()
	check(t, reader.Extract(t.Context(), out, map[string]string{"f": "f"}))
	if got, err := vfs.ReadFile(out, "f"); !bytes.Equal(got, want) {
		t.Errorf("restored other bytes (%v)", err)
	}
	return r
}

// testRansomware overwrites every object of a locked repository, and then deletes them all.
func testRansomware(t *testing.T, b *Bucket, id string, want []byte) {
	each := func(harm func(name string, size int64) error) {
		for _, dir := range []string{"keys", "backups", "data"} {
			sizes, err := b.List(t.Context(), dir)
			check(t, err)
			for base, size := range sizes {
				check(t, harm(dir+"/"+base, size))
			}
		}
	}
	each(func(name string, size int64) error { return b.Put(t.Context(), name, make([]byte, size), time.Time{}) })
	r := expectRestore(t, b, id, want)
	if c := verdict(t, r, "0 errors"); c.Met || !strings.Contains(c.Detail, "overwritten") {
		t.Errorf("%+v", c)
	}
	each(func(name string, _ int64) error { return b.Delete(t.Context(), name) })
	r, fresh := expectRestore(t, b, id, want), repo.Folder{FS: vfs.NewMem(), Dir: "fresh"}
	_, err := r.Copy(t.Context(), fresh, 0)
	check(t, err)
	expectRestore(t, fresh, id, want)
}

func testBucket(t *testing.T, b repo.Bucket) {
	ctx := t.Context()
	for i := range 6 {
		check(t, b.Put(ctx, fmt.Sprint("dir/", i), []byte("0123456789")[:i+1], time.Time{}))
	}
	check(t, b.Put(ctx, "directory/other", []byte("x"), time.Time{}))
	check(t, errors.Join(b.Delete(ctx, "dir/2"), b.Delete(ctx, "dir/never")))
	for dir, want := range map[string]string{"dir": "map[0:1 1:2 3:4 4:5 5:6]", "empty": "map[]"} {
		if sizes, err := b.List(ctx, dir); fmt.Sprint(sizes) != want || err != nil {
			t.Errorf("%s lists %v, %v", dir, sizes, err)
		}
	}
	for stretch, want := range map[[2]int64]string{{0, 0}: "012345", {2, 3}: "234", {4, 9}: "45", {9, 1}: ""} {
		if got, err := b.Get(ctx, "dir/5", stretch[0], stretch[1]); string(got) != want || err != nil {
			t.Errorf("%v: %q, %v", stretch, got, err)
		}
	}
	if _, err := b.Get(ctx, "dir/2", 0, 0); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted object: %v", err)
	}
}
