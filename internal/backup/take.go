package backup

import (
	"context"
	"fmt"
	"slices"
	"sync"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// Take backs up the whole cluster of the node that call reaches.
func Take(ctx context.Context, call Caller, r *repo.Repository, kind repo.Kind) (*repo.Backup, error) {
	m, err := Pin(ctx, call)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	return m.store(ctx, r, kind, new(repo.Snapshot))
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
	return m.store(ctx, r, repo.Full, &repo.Snapshot{ID: id, Label: label})
}

func (m *Moment) store(ctx context.Context, r *repo.Repository, kind repo.Kind, contents *repo.Snapshot) (*repo.Backup, error) {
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
		contents.Files = append(contents.Files, snapshot.files(m.call)...)
	}

	// The nodes count rows while their files are read.
	var counting sync.WaitGroup
	defer counting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var countErr error
	counting.Go(func() { countErr = m.countRows(ctx) })
	contents.Contents = func() (any, error) {
		counting.Wait()
		return m.cut, countErr
	}
	return r.Create(ctx, kind, contents)
}

// countRows has each node count the rows of its snapshot, for a drill to compare with.
func (m *Moment) countRows(ctx context.Context) error {
	return wait.Each(ctx, m.cut.Snapshots, func(_ int, snapshot *NodeSnapshot) error {
		for _, t := range snapshot.Tables {
			req := Request{Op: OpCount, Node: snapshot.Node, Session: snapshot.Session, Table: t.ID, To: m.cut.Time.Unix()}
			rows, err := Ask[int64](ctx, m.call, req)
			if err != nil {
				return fmt.Errorf("count the rows of %s: %w", m.State.Schema.Stored(t.ID), err)
			}
			t.Rows = rows
		}
		return nil
	})
}

func (s *NodeSnapshot) files(call Caller) (files []repo.File) {
	for _, t := range s.Tables {
		for i, f := range t.Files {
			read := func(ctx context.Context, offset, length int64) ([]byte, error) {
				ctx, cancel := context.WithTimeout(ctx, SessionLifetime) // or a node that hangs would hang the backup
				defer cancel()
				return call(ctx, Request{Op: OpRead, Node: s.Node, Session: s.Session, Table: t.ID, File: i, From: offset, To: offset + length})
			}
			files = append(files, repo.File{Name: f.Name, Size: f.Size, Version: f.Version, Read: read})
		}
	}
	return files
}
