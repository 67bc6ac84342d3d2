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
	return take(ctx, call, r, kind, nil, nil)
}

// TakeTables makes a full backup, with a label, of the data of some tables.
func TakeTables(ctx context.Context, call Caller, r *repo.Repository, label json.RawMessage, tables ...row.TableID) (*repo.Backup, error) {
	return take(ctx, call, r, repo.Full, label, tables)
}

func take(ctx context.Context, call Caller, r *repo.Repository, kind repo.Kind, label json.RawMessage, only []row.TableID) (*repo.Backup, error) {
	c, err := ask[*cut](ctx, call, Request{Op: opCut})
	if err != nil {
		return nil, err
	}
	c.Only = only
	var held []Request
	for _, sh := range c.Shares {
		held = append(held, Request{Node: sh.Node, Session: sh.Session})
	}
	defer hold(ctx, call, held...)()
	state, err := metadata.DecodeState(c.State)
	if err != nil {
		return nil, err
	}
	snapshot := &repo.Snapshot{Time: c.Time, Engine: Engine, Source: state.ClusterID.String(), Label: label}
	if down := len(state.Nodes) - len(c.Shares); down > 0 {
		snapshot.Warning = fmt.Sprintf("%d of %d nodes were down: the backup may lack writes that had not reached a quorum", down, len(state.Nodes))
	}
	for _, sh := range c.Shares {
		sh.Tables = slices.DeleteFunc(sh.Tables, func(t *heldTable) bool {
			return !worthKeeping(state.Schema.Stored(t.ID)) || only != nil && !slices.Contains(only, t.ID)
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
		failure = each(c.Shares, func(_ int, sh *share) (err error) {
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
