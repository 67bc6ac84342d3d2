package admin_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/browsertest"
	"github.com/anillodb/anillo/internal/cli/sample"
)

const markup = "<img src=x>"

// A tab shows one node's console.
type tab struct {
	*testing.T
	browser context.Context
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	if err := chromedp.Do(t.browser, steps...); err != nil {
		t.Fatal(err)
	}
}

func (t tab) text(expression string) string {
	t.Helper()
	text, err := chromedp.Run(t.browser, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return text
}

// await waits until an expression's value holds each of wanted.
func (t tab) await(expression string, wanted ...string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for _, want := range wanted {
		for !strings.Contains(t.text(expression), want) {
			if time.Now().After(deadline) {
				t.Fatalf("%s is %s, without %q; the page says:\n%s", expression, t.text(expression), want, t.text("document.body.innerText"))
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// shows also checks that the page fits a phone and has made no element of stored text.
func (t tab) shows(wanted ...string) {
	t.Helper()
	t.await(`document.querySelector("main")?.innerText`, wanted...)
	if t.text(`document.querySelector("main img")`) != "null" {
		t.Error("stored text became markup")
	}
	if width := t.text("document.documentElement.scrollWidth"); width != t.text("document.documentElement.clientWidth") {
		t.Errorf("the page with %q is %s pixels wide", wanted, width)
	}
}

func (t tab) open(page string, wanted ...string) {
	t.Helper()
	t.do(chromedp.Click(`header a[href="#` + page + `"]`))
	t.shows(wanted...)
}

func (t tab) run(statement string, wanted ...string) {
	t.Helper()
	t.text(`document.querySelector("textarea").value = ` + strconv.Quote(statement))
	t.do(chromedp.Click("form button"))
	t.shows(wanted...)
}

// brokenRepository returns a repository whose only backup has lost its data.
func brokenRepository(t *testing.T) anillo.BackupConfig {
	config := anillo.BackupConfig{Repo: t.TempDir(), Passphrase: "sesame", Schedule: "full daily 02:00"}
	node := anillotest.New(t, anillotest.CQL(tables), anillotest.Configure(func(c *anillo.Config) { c.Backup = config }))
	api := admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	for report := (struct{ Backups []any }{}); len(report.Backups) == 0; time.Sleep(10 * time.Millisecond) {
		if err := api.Get(t.Context(), "/api/backups", &report); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(node.Close(), os.RemoveAll(filepath.Join(config.Repo, "data"))); err != nil {
		t.Fatal(err)
	}
	config.Schedule = ""
	return config
}

func TestConsoleInBrowser(t *testing.T) {
	t.Parallel()
	console, backups := tab{t, browsertest.New(t)}, brokenRepository(t)
	node := anillotest.New(t,
		anillotest.CQL(sample.Script(1, time.Now())+"INSERT INTO demo.products (sku, cents) VALUES ('"+markup+"', 1)"),
		anillotest.Configure(func(c *anillo.Config) { c.Rack, c.Backup = markup, backups }))
	api := admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	if err := api.Post(t.Context(), "/api/flush", admin.Tables{}, nil); err != nil {
		t.Fatal(err)
	}
	var traffic sync.WaitGroup
	ctx, stopTraffic := context.WithCancel(t.Context())
	defer traffic.Wait()
	defer stopTraffic()
	traffic.Go(func() {
		if err := sample.Traffic(ctx, node.CQLAddr(), node.DynamoAddr()); ctx.Err() == nil {
			t.Errorf("the sample traffic ended: %v", err)
		}
	})

	sound := anillotest.New(t, anillotest.CQL(tables))
	console.do(chromedp.Navigate("http://" + sound.AdminAddr()))
	console.shows("1 of 1")
	console.open("advice", "Nothing to fix.")

	console.do(chromedp.EmulateViewport(375, 800), chromedp.Navigate("http://"+node.AdminAddr()))
	console.shows("1 of 1", "datacenter1 / "+markup, "100.0%")
	console.await(`document.querySelectorAll("svg .arc").length > 0`, "true")
	console.open("tables", "demo.products", "level ", "window 2", "sensor = 'warehouse-", "dynamodb.Carts")
	console.open("traffic", "CQL latency")
	console.await(`[...document.querySelectorAll(".legend span:first-child b")].filter((b) => parseFloat(b.textContent) > 0).length`, "4")
	console.open("hot", "SKU-007", "demo.products")
	console.open("advice", "demo.readings", "CREATE TABLE", "DROP TABLE", "Or waive it")
	console.open("backups", "broken", "missing")
	console.await(`document.querySelectorAll("tr.bad").length`, "1")

	console.open("query", "Show the path")
	console.run("USE demo; SELECT * FROM products WHERE sku = '"+markup+"'",
		"1 row in", markup, "null", "Read of demo.products at QUORUM: token ", "(this node)", "read: its Bloom filter passes")
	console.run("SELECT * FROM demo.nothing", "line 1 failed", "nothing")
	console.run("SELECT * FROM demo.readings", "200 rows", "Only the first page")
	console.text(`Object.assign(document.querySelector("#language"), {value: "partiql"}).dispatchEvent(new Event("change"))`)
	console.run(`INSERT INTO Carts VALUE {'customer': -1, 'sku': '`+markup+`', 'gift': {'to': ['Ana', true], 'sizes': <<2>>}}`, "Compare-and-set of dynamodb.Carts")
	console.run("SELECT * FROM Carts WHERE customer = -1", "1 item in", markup, "['Ana', true]", "<<2>>")

	stopTraffic()
	anillotest.Stop(t, node)
	console.open("ring", "The node does not answer.")
}
