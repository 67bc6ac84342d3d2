package backup

import (
	"context"
	"fmt"
	"slices"
	"sync"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// Options say what a backup is to store.
type Options struct {
	Kind repo.Kind
	// AllReplicas asks for every replica's files, which a backup has anyway below feature level 5.
	AllReplicas bool
}

// Take backs up the whole cluster of the node that call reaches.
func Take(ctx context.Context, call Caller, r *repo.Repository, options Options) (*repo.Backup, error) {
	m, err := Pin(ctx, call)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	return m.store(ctx, r, options, new(repo.Snapshot))
}

// A Moment is a snapshot on every live node, which they keep until it is released.
type Moment struct {
	State   *metadata.State
	Release func()

	cut  *Cut
	call Caller
}

// Pin fixes the moment of a backup of the cluster that call reaches.
func Pin(ctx context.Context, call Caller) (*Moment, error) {
	c, err := Ask[*Cut](ctx, call, Request{Op: OpCut})
	if err != nil {
		return nil, err
	}
	var sessions []Request
	for _, snapshot := range c.Snapshots {
		sessions = append(sessions, Request{Node: snapshot.Node, Session: snapshot.Session})
	}
	release := Hold(context.WithoutCancel(ctx), call, sessions...)
	state, err := metadata.DecodeState(c.State)
	if err != nil {
		release()
		return nil, err
	}
	return &Moment{State: state, Release: release, cut: c, call: call}, nil
}

// StoreTables makes a full backup, with a label, of the data of some tables. An empty id stands for a random one.
func (m *Moment) StoreTables(ctx context.Context, r *repo.Repository, id string, label json.RawMessage, tables ...row.TableID) (*repo.Backup, error) {
	m.cut.Only = tables
	return m.store(ctx, r, Options{Kind: repo.Full}, &repo.Snapshot{ID: id, Label: label})
}

func (m *Moment) store(ctx context.Context, r *repo.Repository, options Options, contents *repo.Snapshot) (*repo.Backup, error) {
	contents.Time = m.cut.Time
	contents.Engine = Engine
	contents.Source = m.State.ClusterID.String()
	if down := len(m.State.Nodes) - len(m.cut.Snapshots); down > 0 {
		contents.Warning = fmt.Sprintf("%d of %d nodes were down: the backup may lack writes that had not reached a quorum", down, len(m.State.Nodes))
	}
	for _, snapshot := range m.cut.Snapshots {
		snapshot.Tables = slices.DeleteFunc(snapshot.Tables, func(t *TableFiles) bool {
			return !worthKeeping(m.State.Schema.Stored(t.ID)) || !m.cut.Includes(t.ID)
		})
	}
	selective := m.State.Speaks(metadata.Level5)
	m.cut.OneCopy = selective && !options.AllReplicas
	count := m.countRows
	if selective {
		count = m.tallyFiles
	}

	// The nodes count while their files are read.
	var counting sync.WaitGroup
	defer counting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var countErr error
	contents.Choose = func(ctx context.Context, parent json.RawMessage) ([]repo.File, error) {
		if selective {
			r.Progress("Comparing replicas", 0, 0)
			if err := m.selectFiles(ctx, parent); err != nil {
				return nil, err
			}
		}
		files := m.files()
		counting.Go(func() {
			countErr = wait.Each(ctx, m.cut.Snapshots, func(_ int, snapshot *NodeSnapshot) error { return count(ctx, snapshot) })
		})
		return files, nil
	}
	contents.Contents = func() (any, error) {
		counting.Wait()
		return m.cut, countErr
	}
	b, err := r.Create(ctx, options.Kind, contents)
	if err == nil && selective {
		m.noteUsage(ctx, b)
	}
	return b, err
}

// countRows has a node count the rows of its snapshot, for a drill to compare with.
func (m *Moment) countRows(ctx context.Context, snapshot *NodeSnapshot) (err error) {
	for _, t := range snapshot.Tables {
		req := snapshot.request(OpCount, t.ID)
		req.To = m.cut.Time.Unix()
		t.Rows, err = Ask[int64](ctx, m.call, req)
		if err != nil {
			return fmt.Errorf("count the rows of %s: %w", m.State.Schema.Stored(t.ID), err)
		}
	}
	return nil
}

// tallyFiles has a node tally each file that is stored and has no tally yet, for a drill to compare with.
func (m *Moment) tallyFiles(ctx context.Context, snapshot *NodeSnapshot) (err error) {
	for _, t := range snapshot.Tables {
		for number, f := range t.Stored() {
			if f.Tally != nil {
				continue
			}
			req := snapshot.request(OpTally, t.ID)
			req.File = number
			f.Tally, err = Ask[*sstables.Tally](ctx, m.call, req)
			if err != nil {
				return fmt.Errorf("count the rows of %s: %w", m.State.Schema.Stored(t.ID), err)
			}
		}
	}
	return nil
}

// noteUsage adds to a finished backup what the nodes have read for it, if they all still say.
func (m *Moment) noteUsage(ctx context.Context, b *repo.Backup) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	read := make([]int64, len(m.cut.Snapshots))
	err := wait.Each(ctx, m.cut.Snapshots, func(i int, snapshot *NodeSnapshot) (err error) {
		read[i], err = Ask[int64](ctx, m.call, snapshot.request(OpUsage, row.TableID{}))
		return err
	})
	if err != nil {
		return
	}
	b.Read = new(int64)
	b.ReadByNode = map[int]int64{}
	for i, snapshot := range m.cut.Snapshots {
		*b.Read += read[i]
		b.ReadByNode[int(snapshot.Node)] = read[i]
	}
}

func (m *Moment) files() (files []repo.File) {
	for _, snapshot := range m.cut.Snapshots {
		for _, t := range snapshot.Tables {
			for number, f := range t.Stored() {
				read := func(ctx context.Context, offset, length int64) ([]byte, error) {
					ctx, cancel := context.WithTimeout(ctx, SessionLifetime) // or a node that hangs would hang the backup
					defer cancel()
					req := snapshot.request(OpRead, t.ID)
					req.File = number
					req.From = offset
					req.To = offset + length
					return m.call(ctx, req)
				}
				files = append(files, repo.File{Name: f.Name, Size: f.Size, Version: f.Version, Read: read})
			}
		}
	}
	return files
}

func (s *NodeSnapshot) request(op string, table row.TableID) Request {
	return Request{Op: op, Node: s.Node, Session: s.Session, Table: table}
}
