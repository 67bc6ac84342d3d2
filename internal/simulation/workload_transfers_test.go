package simulation_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/itemfile"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	filesBucket = "files"
	// maxTransfers is how many imports, and how many exports, a seed has.
	maxTransfers = 2
	// bucketDelay keeps a job under way long enough for faults to meet it.
	bucketDelay = time.Second
)

func newFiles() *simulation.Bucket {
	return &simulation.Bucket{Before: func(ctx context.Context, _, _ string) error { return wait.Sleep(ctx, bucketDelay) }}
}

// transfers imports the items of the restores' table from a bucket during the storm, and exports its backup. Whatever
// happens to a job's node, one that was accepted must end with all the items, and count each once.
type transfers struct {
	*storm
	of               *restores
	imports, exports []request
}

func (w *transfers) setUp() []client {
	for i, item := range w.of.items {
		w.files.Set(fmt.Sprint("in/", i), string(itemfile.AppendLine(nil, []byte(item))))
	}
	w.files.Set("in/bad", "{}\n")
	return []client{{step: w.step, think: stormLength / maxTransfers}}
}

func importedName(i int) string { return fmt.Sprint("imported_", i) }

func (w *transfers) step(n *simulation.Node, _ *rand.Rand) {
	i := len(w.imports)
	if i == maxTransfers || w.Elapsed() <= w.began+time.Duration(i)*stormLength/maxTransfers {
		return
	}
	if w.doorsOf(n).jobs.CheckTransfer("", filesBucket) != nil { // the level is held
		return
	}
	w.imports = append(w.imports, w.dynamo(n, compound, tablesAPI+"ImportTable", nil,
		`{'S3BucketSource':{'S3Bucket':%q,'S3KeyPrefix':'in/'},'InputFormat':'DYNAMODB_JSON','TableCreationParameters':{'TableName':%q,`+onDemand+`,
		'KeySchema':[{'AttributeName':'p','KeyType':'HASH'}],'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'N'}]}}`, filesBucket, importedName(i)))
	w.exports = append(w.exports, w.export(n, fmt.Sprint("out/", i)))
	w.Note("%v\n%v", w.imports[i], w.exports[i])
}

// export starts the job itself, since the API would want an archive and the storm has only backups.
func (w *transfers) export(n *simulation.Node, prefix string) request {
	from := jobs.Restore{
		Backup: w.of.backup[strings.LastIndex(w.of.backup, "-")+1:],
		Source: catalog.TableIn(n.Cluster.State().Schema, catalog.Keyspace, "original").ID,
	}
	j := &jobs.Job{ID: jobs.NewID(prefix), Table: "original", Transfer: &jobs.Transfer{
		Export: &jobs.Export{From: from}, Bucket: filesBucket, Prefix: prefix, Started: n.Now(),
	}}
	return w.do(n, request{class: compound, what: "export to " + prefix}, func(ctx context.Context) error {
		_, err := w.doorsOf(n).jobs.StartExport(ctx, j)
		return err
	})
}

func (w *transfers) observe() {
	for i, asked := range w.imports {
		w.of.observeCopy(importedName(i), asked)
	}
	for _, j := range w.doorsOf(w.Nodes()[0]).jobs.Transfers() {
		if m := j.Transfer.Import; m != nil && (m.Progress.Imported != restoredItems || m.Progress.Errors != 1) {
			w.T.Errorf("%s counted %+v: %s", j, m.Progress, j.Failure)
		}
	}
}

func (w *transfers) check() {
	for i, asked := range w.exports {
		files := w.files.Under(fmt.Sprint("out/", i, "/"))
		if asked.err != nil && len(files) == 0 {
			continue
		}
		if items, err := exportedItems(files); err != nil || !slices.Equal(items, w.of.items) {
			w.T.Errorf("an export gave %v of %v: %v\n%v", items, w.of.items, err, asked)
		}
	}
}

// exportedItems returns the JSON of the items in one export's files, sorted.
func exportedItems(files map[string]string) (items []string, err error) {
	read := func(name string) ([]byte, error) {
		for key, data := range files {
			if strings.HasSuffix(key, "/"+name) {
				return []byte(data), nil
			}
		}
		return nil, fmt.Errorf("%s is missing", name)
	}
	listed, err := itemfile.ReadManifests(read)
	for _, f := range listed {
		content, _, err := itemfile.Decompress(strings.NewReader(files[f.Key]))
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(content)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			items = append(items, strings.TrimSuffix(strings.TrimPrefix(line, `{"Item":`), "}\n"))
		}
	}
	slices.Sort(items)
	return items, err
}
