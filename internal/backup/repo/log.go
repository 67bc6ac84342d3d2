package repo

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Log is a piece of a database's log.
type Log struct {
	Name string
	Size int64
}

// logTag stands for a source in the names of its logs. It says nothing to whoever lacks the key.
func (r *Repository) logTag(source string) string {
	return hex.EncodeToString(must(hkdf.Expand(sha256.New, r.master, "source/"+source, idBytes)))
}

func tagOf(log string) string { return log[strings.LastIndex(log, "-")+1:] }

// AppendLog stores a piece of a source's log. Pieces are ordered by their times, which must differ.
func (r *Repository) AppendLog(ctx context.Context, source string, at time.Time, data []byte) error {
	name := logsDir + "/" + timedName(at) + "-" + r.logTag(source)
	return r.put(ctx, name, r.seal(nil, name, compress(data)))
}

// Logs returns, in order, the pieces of a source's log from a time on.
func (r *Repository) Logs(ctx context.Context, source string, from time.Time) (logs []Log, err error) {
	sizes, err := r.list(ctx, logsDir)
	tag, first := r.logTag(source), timePrefix(from)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if name >= first && tagOf(name) == tag {
			logs = append(logs, Log{name, sizes[name]})
		}
	}
	return logs, err
}

// ReadLogs visits pieces of log in order, until one cannot be read or visit fails.
// It reports its progress under the name of a stage.
func (r *Repository) ReadLogs(ctx context.Context, stage string, logs []Log, visit func(Log, []byte) error) error {
	progress := r.newMeter(stage, 0)
	for _, l := range logs {
		progress.total += l.Size
	}
	read := func(ctx context.Context, l Log) ([]byte, error) { return r.read(ctx, logsDir+"/"+l.Name, 0, 0) }
	return inOrder(ctx, logs, read, func(l Log, data []byte) error {
		progress.add(l.Size)
		return visit(l, data)
	})
}
