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
		if !n.config.InitKeepGoing {
			return nil, set.Err()
		}
		n.passOver(err)
	}
	return set, nil
}

func (n *Node) passOver(err error) {
	n.config.Logger.Warn("a part of an init file is passed over", "error", err)
}

// loadTables passes over the tables that an earlier, unfinished run created if resumed is set.
func (n *Node) loadTables(ctx context.Context, set *definitions.Set, resumed bool) error {
	if len(set.Tables) == 0 {
		return nil
	}
	keepGoing := n.config.InitKeepGoing || set.Optional
	goOn := func(err error) bool {
		if keepGoing {
			n.passOver(err)
		}
		return keepGoing
	}
	loader := definitions.Loader{Call: n.dynamo.Local().Call, Resumed: resumed, GoOn: goOn}
	for _, table := range set.Tables {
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
