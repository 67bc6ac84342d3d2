package restore

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Rows travel to the cluster in updates and requests of about these sizes.
const (
	updateBytes = 256 << 10
	loadBytes   = 1 << 20
)

// Plan returns the copy that restores one table of the point under a name, which may be its own.
func (p *Point) Plan(door plan.Door, from, to schema.QualifiedName) (*plan.Copy, error) {
	name := from.Keyspace + "." + from.Name
	absent := fmt.Errorf("there was no table %s at %s", name, backup.FormatTime(p.Time))
	t := p.State.Schema.Table(from.Keyspace, from.Name)
	dropped := p.dropped[name]
	switch {
	case t == nil && !dropped.IsZero():
		return nil, fmt.Errorf("table %s was dropped: restore it with --to %s", name, backup.FormatTime(dropped.Add(-time.Nanosecond)))
	case !backup.Restorable(t):
		return nil, absent
	case !p.cut.Includes(t.Storage):
		return nil, fmt.Errorf("backup %s is of one DynamoDB table, and not of %s", p.Backup.ID, name)
	}
	keyspace := p.State.Schema.Keyspace(from.Keyspace)
	if !keyspace.Internal {
		return copyTable(keyspace, t, to)
	}
	if to.Keyspace != from.Keyspace {
		return nil, fmt.Errorf("%s cannot leave its keyspace", t)
	}
	c, err := door.Rebuild(p.State.Schema, t, to.Name)
	if c == nil && err == nil {
		return nil, absent
	}
	return c, err
}

func newTableID() row.TableID { return row.TableID(uuid.New()) }

func copyTable(keyspace *schema.Keyspace, t *schema.Table, to schema.QualifiedName) (*plan.Copy, error) {
	switch {
	case !regexp.MustCompile(`^\w{1,48}\.\w{1,222}$`).MatchString(to.Keyspace + "." + to.Name):
		return nil, fmt.Errorf("%s.%s is no name: a keyspace has up to 48 letters, digits and underscores, and a table up to 222", to.Keyspace, to.Name)
	case to.Keyspace != t.Keyspace && strings.HasPrefix(to.Keyspace+"_", "system_"):
		return nil, fmt.Errorf("a table cannot be restored into the system keyspace %s", to.Keyspace)
	}
	settings := *keyspace
	settings.Name = to.Keyspace
	c := &plan.Copy{Needs: schema.Change{Keyspaces: []*schema.Keyspace{&settings}}, Sources: []*schema.Table{t}}
	columns := t.CopyColumns()
	for i := range columns {
		columns[i].Type = moveType(c, keyspace, columns[i].Type, to.Keyspace)
	}
	fresh := t.WithColumns(columns).Truncated(newTableID)
	fresh.ID = fresh.Storage
	fresh.Keyspace = to.Keyspace
	fresh.Name = to.Name
	if to.Keyspace == t.Keyspace && to.Name != t.Name {
		for _, x := range fresh.Indexes { // their names are unique in a keyspace
			x.Name = to.Name + "_" + x.Name
		}
	}
	c.Tables = []*schema.Table{fresh}
	c.Rows = func(ctx context.Context, from *plan.Stage, emit func(row.Update) error) error {
		it, err := from.Read(ctx, &row.Query{Table: t.Storage})
		if err != nil {
			return err
		}
		// Nothing older can reach the new table, so it needs no tombstones.
		now := from.Time.Unix()
		it = row.Purge(it, row.PurgeOptions{Now: now, Before: now + 1})
		defer it.Close()
		for u := range row.Chunks(it, fresh.Storage, updateBytes) {
			if err := emit(u); err != nil {
				return err
			}
		}
		return it.Err()
	}
	return c, nil
}

// moveType returns a type with its user types in another keyspace, and adds those to what the copy needs.
func moveType(c *plan.Copy, from *schema.Keyspace, t *schema.Type, keyspace string) *schema.Type {
	if len(t.Elems) == 0 {
		return t
	}
	moved := *t
	moved.Elems = slices.Clone(t.Elems)
	for i, elem := range moved.Elems {
		moved.Elems[i] = moveType(c, from, elem, keyspace)
	}
	if t.Kind == schema.KindUser {
		moved.Keyspace = keyspace
		declared := from.Types.Get(t.Name)
		if t == declared {
			c.Needs.Types = append(c.Needs.Types, &moved)
		} else {
			moveType(c, from, declared, keyspace)
		}
	}
	return &moved
}

// RestoreTables carries out copies in the cluster that call reaches. Their tables appear together, complete.
func (p *Point) RestoreTables(ctx context.Context, call backup.Caller, in Scratch, copies ...*plan.Copy) error {
	encoded, err := json.Marshal(copies)
	if err != nil {
		return err
	}
	if err := checkLevel(ctx, call, copies); err != nil {
		return err
	}
	session := backup.NewSessionID()
	if _, err := call(ctx, backup.Request{Op: backup.OpBegin, Session: session, Data: encoded}); err != nil {
		return err
	}
	release := backup.Hold(ctx, call, backup.Request{Session: session})
	defer release()
	err = p.EmitBatches(ctx, in, copies, func(batch []byte) error {
		_, err := call(ctx, backup.Request{Op: backup.OpLoad, Session: session, Data: batch})
		return err
	})
	if err != nil {
		return err
	}
	_, err = call(ctx, backup.Request{Op: backup.OpPublish, Session: session})
	return err
}

// checkLevel refuses copies that the cluster's nodes would misread. A release that
// is too old to know the request refuses it too.
func checkLevel(ctx context.Context, call backup.Caller, copies []*plan.Copy) error {
	for _, c := range copies {
		if c.Feature == "" {
			continue
		}
		if _, err := call(ctx, backup.Request{Op: backup.OpRequire, From: int64(c.Level), Data: []byte("that")}); err != nil {
			return fmt.Errorf("table %s has %s: %w", c.Sources[0], c.Feature, err)
		}
	}
	return nil
}

// EmitBatches hands the rows of copies to send, as encoded mutations. A batch is valid only during the call.
func (p *Point) EmitBatches(ctx context.Context, in Scratch, copies []*plan.Copy, send func(batch []byte) error) error {
	var batch []byte
	err := p.fill(ctx, in, copies, nil, func(u row.Update) error {
		batch = row.AppendMutation(batch, row.Mutation{u})
		if len(batch) < loadBytes {
			return nil
		}
		full := batch
		batch = batch[:0]
		return send(full)
	})
	if err != nil {
		return err
	}
	return send(batch)
}
