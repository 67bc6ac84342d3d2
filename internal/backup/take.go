package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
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

	cut  *cut
	call Caller
}

// Pin fixes the moment of a backup of the cluster that call reaches.
func Pin(ctx context.Context, call Caller) (*Moment, error) {
	c, err := ask[*cut](ctx, call, Request{Op: opCut})
	if err != nil {
		return nil, err
	}
	var held []Request
	for _, sh := range c.Shares {
		held = append(held, Request{Node: sh.Node, Session: sh.Session})
	}
	m := &Moment{Release: hold(context.WithoutCancel(ctx), call, held...), cut: c, call: call}
	if m.State, err = metadata.DecodeState(c.State); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

// StoreTables makes a full backup, with a label, of the data of some tables. An empty id stands for a random one.
func (m *Moment) StoreTables(ctx context.Context, r *repo.Repository, id string, label json.RawMessage, tables ...row.TableID) (*repo.Backup, error) {
	m.cut.Only = tables
	return m.store(ctx, r, repo.Full, &repo.Snapshot{ID: id, Label: label})
}

func (m *Moment) store(ctx context.Context, r *repo.Repository, kind repo.Kind, snapshot *repo.Snapshot) (*repo.Backup, error) {
	c, state, call := m.cut, m.State, m.call
	snapshot.Time, snapshot.Engine, snapshot.Source = c.Time, Engine, state.ClusterID.String()
	if down := len(state.Nodes) - len(c.Shares); down > 0 {
		snapshot.Warning = fmt.Sprintf("%d of %d nodes were down: the backup may lack writes that had not reached a quorum", down, len(state.Nodes))
	}
	for _, sh := range c.Shares {
		sh.Tables = slices.DeleteFunc(sh.Tables, func(t *heldTable) bool {
			return !worthKeeping(state.Schema.Stored(t.ID)) || c.Only != nil && !slices.Contains(c.Only, t.ID)
		})
		snapshot.Files = append(snapshot.Files, sh.files(call)...)
	}

	// The nodes count rows while their files are read.
	var counting sync.WaitGroup
	defer counting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	counting.Go(func() {
		failure = each(ctx, c.Shares, func(_ int, sh *share) (err error) {
			for _, t := range sh.Tables {
				req := Request{Op: opCount, Node: sh.Node, Session: sh.Session, Table: t.ID, To: c.Time.Unix()}
				if t.Rows, err = ask[int64](ctx, call, req); err != nil {
					return fmt.Errorf("count the rows of %s: %w", state.Schema.Stored(t.ID), err)
				}
			}
			return nil
		})
	})
	snapshot.Contents = func() (any, error) {
		counting.Wait()
		return c, failure
	}
	return r.Create(ctx, kind, snapshot)
}

func (sh *share) files(call Caller) (files []repo.File) {
	for _, t := range sh.Tables {
		for i, f := range t.Files {
			read := func(ctx context.Context, offset, length int64) ([]byte, error) {
				ctx, cancel := context.WithTimeout(ctx, sessionLifetime) // or a node that hangs would hang the backup
				defer cancel()
				return call(ctx, Request{Op: opRead, Node: sh.Node, Session: sh.Session, Table: t.ID, File: i, From: offset, To: offset + length})
			}
			files = append(files, repo.File{Name: f.Name, Size: f.Size, Version: f.Version, Read: read})
		}
	}
	return files
}
