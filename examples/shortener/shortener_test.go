package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/browsertest"
	"github.com/anillodb/anillo/internal/cql/draft"
	"github.com/anillodb/anillo/internal/cql/syntax"
)

var against = flag.String("against", "", "also test on the CQL cluster at this `host:port`, such as a Cassandra")

type settings map[string]string

func (s settings) get(name string) string { return s[name] }

// An app is a running shortener, and one owner's view of it.
type app struct {
	*server
	t   *testing.T
	key string
}

func start(t *testing.T, env settings) *app {
	t.Helper()
	b, err := connect(t.Context(), env.get)
	if err != nil {
		t.Fatal(err)
	}
	s := &server{backend: b, store: newStore(b.Session)}
	s.store.bucketSize = 4
	s.clicks = startRecorder(s.store.record)
	t.Cleanup(func() {
		if s.clicks.stop(0); b.close() != nil {
			t.Error("the backend did not close")
		}
	})
	return &app{server: s, t: t, key: rand.Text()}
}

func (a *app) call(method, path, body string, wantStatus int, out any) http.Header {
	a.t.Helper()
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+a.key)
	r.Header.Set("Referer", body)
	if a.routes().ServeHTTP(w, r); w.Code != wantStatus || out != nil && json.Unmarshal(w.Body.Bytes(), out) != nil {
		a.t.Fatalf("%s %s: %d %s, want %d", method, path, w.Code, w.Body, wantStatus)
	}
	return w.Header()
}

func (a *app) add(target string) (l link) {
	a.t.Helper()
	a.call("POST", "/api/links", fmt.Sprintf(`{"target": %q}`, target), http.StatusCreated, &l)
	return l
}

func (a *app) awaitTotal(code string, total int64) (s stats) {
	a.t.Helper()
	for deadline := time.Now().Add(time.Minute); s.Total != total; time.Sleep(2 * time.Millisecond) {
		if a.call("GET", "/api/links/"+code, "", http.StatusOK, &s); time.Now().After(deadline) {
			a.t.Fatalf("the total is %d, want %d", s.Total, total)
		}
	}
	return s
}

func TestBackends(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { exercise(start(t, settings{"DATA_DIR": t.TempDir()}), "embedded") })
	t.Run("astra stand-in", func(t *testing.T) { exercise(start(t, astraStandIn(t)), "astra") })
	t.Run("three nodes, one down", func(t *testing.T) {
		nodes := anillotest.NewCluster(t, 3)
		env := settings{"CQL_HOSTS": nodes[0].CQLAddr(), "CQL_REPLICATION": "3"}
		start(t, env)
		if err := nodes[2].Close(); err != nil {
			t.Fatal(err)
		}
		exercise(start(t, env), "cql")
	})
	if *against != "" {
		t.Run(*against, func(t *testing.T) { exercise(start(t, settings{"CQL_HOSTS": *against}), "cql") })
	}
}

func exercise(a *app, backend string) {
	var health map[string]string
	if a.call("GET", "/health", "", http.StatusOK, &health); fmt.Sprint(health) != "map[backend:"+backend+" keyspace:shortener status:ok version:dev]" {
		a.t.Errorf("health: %v", health)
	}
	first := a.add("https://example.com/?q='; DROP TABLE links_by_code")
	time.Sleep(2 * time.Millisecond)
	codes := []string{first.Code, rand.Text()[:codeLength]}
	a.store.newCode = func() (code string) { code, codes = codes[0], codes[1:]; return code }
	second := a.add("http://example.org") // whose first code is taken
	var links []link
	if a.call("GET", "/api/links", "", http.StatusOK, &links); fmt.Sprint(links) != fmt.Sprint([]link{second, first}) || second.Code == first.Code {
		a.t.Errorf("links: %v, want %v and then %v", links, second, first)
	}

	var s stats
	for i := range 6 { // over two buckets
		if got := a.call("GET", "/"+first.Code, fmt.Sprint(i), http.StatusFound, nil).Get("Location"); got != first.Target {
			a.t.Errorf("redirected to %s", got)
		}
		s = a.awaitTotal(first.Code, int64(i+1))
	}
	order := ""
	for _, c := range s.Clicks {
		order += c.Referrer
	}
	if order != "543210" {
		a.t.Errorf("clicks in the order %s", order)
	}
	moment := click{code: second.Code, At: time.Now()}
	a.clicks.add(moment)
	a.clicks.add(moment)
	if s := a.awaitTotal(second.Code, 2); len(s.Clicks) != 2 {
		a.t.Errorf("%d of two simultaneous clicks survived", len(s.Clicks))
	}

	for _, target := range []string{"javascript:alert(1)", "//example.com", "https://", "https://a/" + strings.Repeat("a", maxTargetBytes)} {
		a.call("POST", "/api/links", fmt.Sprintf(`{"target": %q}`, target), http.StatusBadRequest, nil)
	}
	a.call("GET", "/0000000", "", http.StatusNotFound, nil)
	a.key = rand.Text()
	a.call("GET", "/api/links/"+first.Code, "", http.StatusNotFound, nil)
}

func TestAClaimCanBeRepeated(t *testing.T) {
	a := start(t, settings{"DATA_DIR": t.TempDir()})
	a.store.newCode = func() string { return "AAAAAAA" }
	l := link{Target: "https://example.com", Created: time.UnixMilli(1), owner: "me"}
	for range 2 {
		if err := a.store.claim(t.Context(), &l); err != nil {
			t.Error(err)
		}
	}
	if l.owner = "another"; a.store.claim(t.Context(), &l) == nil {
		t.Error("another owner claimed the code")
	}
}

func TestARedirectDoesNotWaitForAnalytics(t *testing.T) {
	a := start(t, settings{"DATA_DIR": t.TempDir()})
	a.clicks.stop(0)
	a.clicks = startRecorder(func(ctx context.Context, _ click) error { <-ctx.Done(); return nil }) // until the stop gives up
	for range maxWaitingClicks + clickWriters {
		a.clicks.add(click{})
	}
	a.call("GET", "/"+a.add("https://example.com").Code, "", http.StatusFound, nil)
	if a.clicks.dropped.Load() == 0 {
		t.Error("no click was dropped")
	}
}

func TestAStopWritesTheClicksThatWait(t *testing.T) {
	var written atomic.Int64
	r := startRecorder(func(context.Context, click) error { written.Add(1); return nil })
	for range maxWaitingClicks {
		r.add(click{})
	}
	if r.stop(time.Hour); written.Load() != maxWaitingClicks {
		t.Errorf("%d of %d clicks were written", written.Load(), maxWaitingClicks)
	}
}

func TestTheSchemaPassesAdvice(t *testing.T) {
	model := draft.New()
	for line, text := range syntax.Statements(schema) {
		model.Add(draft.Place{File: "schema.cql", Line: line}, text)
	}
	if report := model.Advise(); len(report.Findings) > 0 || len(report.Refused) > 0 || model.Empty() {
		t.Errorf("advice: %+v", report)
	}
}

func TestAConfiguredBackendIsNeverReplaced(t *testing.T) {
	gone := anillotest.New(t)
	if err := gone.Close(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		env  settings
		want string
	}{
		{settings{"CQL_HOSTS": gone.CQLAddr()}, "cql backend"},
		{settings{"CQL_USER": "app"}, "CQL_HOSTS is not set"},
		{settings{"CQL_TLS_CA": "ca.pem"}, "CQL_HOSTS is not set"},
		{settings{"CQL_REPLICATION": "3"}, "CQL_HOSTS is not set"},
		{settings{"CQL_REPLICATION": "0"}, "above 0"},
		{settings{"CQL_KEYSPACE": "myLinks"}, "lower-case"},
		{settings{"ASTRA_TOKEN": "t"}, "secure connect bundle"},
		{settings{"ASTRA_TOKEN": "t", "CQL_USER": "app"}, "no CQL_ setting"},
		{settings{"ASTRA_TOKEN": "t", "ASTRA_BUNDLE_BASE64": "AAAA"}, "not a valid zip"},
		{settings{"ASTRA_TOKEN": "t", "ASTRA_BUNDLE_BASE64": "AAAA", "ASTRA_BUNDLE": "bundle.zip"}, "not both"},
	} {
		if _, err := connect(t.Context(), c.env.get); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: error %v, want %q", c.env, err, c.want)
		}
	}
}

func TestPage(t *testing.T) {
	browser, a := browsertest.New(t), start(t, settings{"DATA_DIR": t.TempDir()})
	site := httptest.NewServer(a.routes())
	defer site.Close()
	read := func(expression string, steps ...chromedp.Action[chromedp.Void]) string {
		t.Helper()
		if err := chromedp.Do(browser, steps...); err != nil {
			t.Fatal(err)
		}
		text, err := chromedp.Run(browser, chromedp.Poll[string](expression))
		if err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		return text
	}
	const markup = "<b>bold</b>"
	path := read(`document.querySelector("#links a")?.textContent`,
		chromedp.Navigate(site.URL), chromedp.SendKeys("#target", "https://example.com/?"+markup), chromedp.Click("form button"))
	a.key = read(`localStorage.ownerKey`)
	a.call("GET", path, markup, http.StatusFound, nil)
	a.awaitTotal(path[1:], 1)
	if got := read(`document.querySelector("#total").textContent`, chromedp.Click("#links button")); !strings.HasSuffix(got, ": 1") {
		t.Errorf("total: %s", got)
	}
	if got := read(`document.body.innerText`); strings.Count(got, markup) != 2 {
		t.Errorf("the target and the referrer are not shown as text:\n%s", got)
	}
	if got := read(`[...document.querySelectorAll("#chart div")].map((bar) => bar.style.height).join()`); strings.Count(got, "100%") != 1 {
		t.Errorf("bars: %s", got)
	}
}
