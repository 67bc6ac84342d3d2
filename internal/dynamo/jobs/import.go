package jobs

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/itemfile"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/objects"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// importWriters is how many writes of an import wait at once, and so share their syncs.
	importWriters = 64
	// A segment is so many batches of an object. An attempt goes on from the end of one, and
	// cuts them where the one before did.
	segmentBatches = 8
	// Progress goes to the metadata at an interval that doubles from the first to the longest,
	// since the archive stores the whole metadata at each change.
	firstCheckpointInterval   = 5 * time.Second
	longestCheckpointInterval = time.Minute
)

// An Import is the part of a transfer that fills a new table from a bucket.
type Import struct {
	// CSV is nil for DynamoDB JSON.
	CSV         *itemfile.CSV        `json:"csv,omitzero"`
	Compression itemfile.Compression `json:"compression"`
	// Parameters are the request's TableCreationParameters.
	Parameters jsontext.Value `json:"parameters"`
	Progress   Progress       `json:"progress,omitzero"`
}

// Progress is how far an import has got.
type Progress struct {
	// Listing is a digest of the objects. So many of them are done, and so many Records of the next.
	Listing string `json:"listing,omitzero"`
	Objects int    `json:"objects,omitzero"`
	Records int64  `json:"records,omitzero"`
	// Attempt is the one that made the last checkpoint.
	Attempt int `json:"attempt,omitzero"`
	// Finished is set with the change that opens the table.
	Finished bool `json:"finished,omitzero"`

	Bytes     int64 `json:"bytes,omitzero"`
	Processed int64 `json:"processed,omitzero"`
	Imported  int64 `json:"imported,omitzero"`
	Errors    int64 `json:"errors,omitzero"`
	// FirstError names the first bad item or object. Unkept says why some are only in the log.
	FirstError string `json:"first_error,omitzero"`
	Unkept     string `json:"unkept,omitzero"`
}

// StartImport creates a table and returns the job that fills it, unless an earlier try of the request has.
func (r *Runner) StartImport(ctx context.Context, j *Job, t *catalog.Table) (*Job, error) {
	t.Origin = &catalog.Origin{Imported: true, Time: j.Transfer.Started, Job: j.ID, InProgress: true}
	return r.submitTransfer(ctx, j, func(s *metadata.State) (change metadata.Change, err error) {
		if catalog.TableIn(s.Schema, catalog.Keyspace, t.Name) != nil {
			return change, fault.New(fault.ResourceInUse, "Table already exists: %s", t.Name)
		}
		t.Renew()
		change, err = r.Catalog.Replace(s, j.Transfer.Role, t.Name, t)
		j.Transfer.TableID = uuid.UUID(t.ID).String()
		return change, err
	})
}

// CancelImport deletes a table that is being imported. It reports false, and does nothing, if the table no longer is.
func (r *Runner) CancelImport(ctx context.Context, t *catalog.Table) (cancelled bool, err error) {
	err = r.Cluster.Update(ctx, func(s *metadata.State) (change metadata.Change, err error) {
		j := jobOf(s, t.Origin.Job)
		if j == nil {
			return change, nil
		}
		if change, err = r.Catalog.Replace(s, "", t.Name, nil); err != nil {
			return change, err
		}
		j.Transfer.Cancelled = true
		return r.end(s, j, change)
	})
	cancelled = slices.ContainsFunc(r.Transfers(), func(j *Job) bool { return j.ID == t.Origin.Job && j.Transfer.Cancelled })
	return cancelled, err
}

// An importer is an attempt at an import. It counts in its job, which a checkpoint stores.
type importer struct {
	*attempt
	*Import
	bucket  objects.Bucket
	table   *catalog.Table
	rejects rejects
	// The next checkpoint is due an interval after the last was saved.
	saved    time.Time
	interval time.Duration
}

func (a *attempt) importTable(ctx context.Context) error {
	bucket, err := a.bucket()
	if err != nil {
		return err
	}
	if err := a.importing.Acquire(ctx); err != nil {
		return err
	}
	defer a.importing.Release()
	m := &importer{
		attempt: a, Import: a.job.Transfer.Import, bucket: bucket, table: a.target(a.Cluster.State()),
		saved: time.Now(), interval: firstCheckpointInterval,
	}
	if m.table == nil {
		return errNoTarget
	}
	sources, err := m.list(ctx)
	if err != nil {
		return err
	}
	for _, s := range sources[m.Progress.Objects:] {
		if err := m.importObject(ctx, s); err != nil {
			return err
		}
	}
	if err := a.Backups.SecureTable(ctx); err != nil {
		return err
	}
	m.Progress.Finished = true
	if m.Progress.Errors > 0 {
		a.job.noteFailure(itemsInvalid, m.describeErrors())
	}
	return nil
}

// A badObject is a fault in what an object holds. It costs the rest of the object, and the import goes on.
type badObject struct{ error }

func (m *importer) importObject(ctx context.Context, s source) error {
	from := objects.NewReader(ctx, m.bucket, s.Object)
	sum := md5.New()
	err := m.importRecords(ctx, s, io.TeeReader(from, sum))
	if err == nil && s.listed != nil {
		if mismatch := errors.Join(s.listed.CheckSum(sum.Sum(nil)), s.listed.CheckCount(m.Progress.Records)); mismatch != nil {
			err = badObject{mismatch}
		}
	}
	bad, isBad := errors.AsType[badObject](err)
	switch {
	case from.Err != nil:
		return from.Err
	case isBad:
		m.reject(fmt.Sprintf("%s: %v", s.Key, bad), nil)
	case err != nil:
		return err
	}
	if err := m.keepRejects(ctx); err != nil {
		return err
	}
	m.Progress.Objects++
	m.Progress.Records = 0
	m.Progress.Bytes += s.Size
	return m.checkpoint(ctx)
}

func (m *importer) importRecords(ctx context.Context, s source, file io.Reader) error {
	content, compression, err := itemfile.Decompress(file)
	if err != nil {
		return badObject{err}
	}
	defer content.Close()
	if compression != m.Compression && s.Size > 0 {
		return badObject{fmt.Errorf("its compression is %s, but the InputCompressionType is %s", compression, m.Compression)}
	}
	records, err := m.open(content)
	for skip := m.Progress.Records; skip > 0 && err == nil; skip-- {
		_, err = records.Next()
	}
	if err != nil {
		return badObject{err}
	}
	m.rejects.header = records.Header()
	for batches := 1; ; batches++ {
		batch, end := itemfile.ReadBatch(records)
		if err := m.write(ctx, s.Key, batch); err != nil {
			return err
		}
		switch {
		case errors.Is(end, io.EOF):
			return nil
		case end != nil:
			return badObject{end}
		case batches%segmentBatches != 0:
			continue
		}
		if err := m.keepRejects(ctx); err != nil {
			return err
		}
		if err := m.checkpoint(ctx); err != nil {
			return err
		}
	}
}

func (m *importer) open(content io.Reader) (itemfile.Reader, error) {
	if m.CSV == nil {
		return itemfile.OpenJSON(content)
	}
	types := map[string]item.Type{}
	for _, k := range m.table.KeyAttributes() {
		types[k.Name] = k.Type
	}
	return m.CSV.Open(content, m.table.Keys.Names(), types)
}

func (m *importer) write(ctx context.Context, key string, batch []itemfile.Record) error {
	var good []item.Item
	position := map[string]int{} // in good, by key, since of items with one key the last stays
	for _, r := range batch {
		if r.Err == nil {
			r.Err = m.table.CheckItem(r.Item)
		}
		if r.Err != nil {
			m.reject(fmt.Sprintf("%s:%d: %v", key, r.Line, r.Err), r.Raw)
			continue
		}
		m.Progress.Imported++
		id := store.Identity(m.table, r.Item)
		if i, repeated := position[id]; repeated {
			good[i] = r.Item
			continue
		}
		position[id] = len(good)
		good = append(good, r.Item)
	}
	m.Progress.Processed += int64(len(batch))
	m.Progress.Records += int64(len(batch))
	shares := slices.Collect(slices.Chunk(good, len(good)/importWriters+1))
	return wait.Each(ctx, shares, func(_ int, share []item.Item) error {
		for _, it := range share {
			if err := briefly.Retry(ctx, func() error { return m.Store.Load(ctx, m.table, it) }, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkpoint records the progress, so that requests see it and another attempt goes on from it.
func (m *importer) checkpoint(ctx context.Context) error {
	if time.Since(m.saved) < m.interval {
		return nil
	}
	if err := m.Backups.SyncRows(ctx); err != nil { // a node may acknowledge writes before it has
		return err
	}
	m.saved = time.Now()
	m.interval = min(2*m.interval, longestCheckpointInterval)
	m.Progress.Attempt = m.job.Attempts
	return m.save(ctx)
}
