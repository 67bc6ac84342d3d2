package anillo

import (
	"context"
	"log/slog"

	"github.com/anillodb/anillo/internal/tools/definitions"
)

// readInit reads the definitions and finds the scripts. Unless the node is to keep going, a fault in any is an error.
func (n *Node) readInit() (*definitions.Set, error) {
	set, err := definitions.Read(n.config.initPaths(), n.config.InitParameters)
	if err != nil {
		return nil, err
	}
	for _, note := range set.Notes {
		level := slog.LevelInfo
		if note.Warning {
			level = slog.LevelWarn
		}
		n.config.Logger.Log(context.Background(), level, note.Text, "at", note.Position.String())
	}
	for _, err := range set.Errors {
		if !n.keepLoading(err) {
			return nil, set.Err()
		}
	}
	return set, nil
}

func (n *Node) keepLoading(err error) bool {
	if n.config.InitKeepGoing {
		n.config.Logger.Warn("a part of an init file is passed over", "error", err)
	}
	return n.config.InitKeepGoing
}

// loadTables passes over the tables that an earlier, unfinished run created if resumed is set.
func (n *Node) loadTables(ctx context.Context, tables []*definitions.Table, resumed bool) error {
	if len(tables) == 0 {
		return nil
	}
	loader := definitions.Loader{Call: n.dynamo.Local().Call, Resumed: resumed, GoOn: n.keepLoading}
	for _, table := range tables {
		created, err := loader.Load(ctx, table)
		if err != nil {
			return err
		}
		if !created {
			continue
		}
		n.config.Logger.Info("loaded a DynamoDB table", "table", table.Name, "at", table.Position.String())
		if table.PointInTimeRecovery && n.backups.Archives() {
			n.awaitingArchive = append(n.awaitingArchive, table)
		} else if err := loader.EnableRecovery(ctx, table); err != nil {
			return err
		}
	}
	return nil
}

// enableRecovery needs a round of archiving, which no node begins until Init is done. So a
// failure cannot be left for the next start, and the node says what to do and goes on.
func (n *Node) enableRecovery(ctx context.Context) error {
	report := func(err error) bool {
		n.config.Logger.Error("point-in-time recovery is off: turn it on with UpdateContinuousBackups", "error", err)
		return true
	}
	for _, table := range n.awaitingArchive {
		loader := definitions.Loader{Call: n.dynamo.Local().Call, GoOn: report}
		if err := loader.EnableRecovery(ctx, table); err != nil {
			return err
		}
	}
	n.awaitingArchive = nil
	return nil
}
