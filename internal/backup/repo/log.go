package repo

import (
	"context"
	"slices"
	"time"
)

// AppendLog stores a piece of a database's log. Pieces are ordered by their times, which must differ.
func (r *Repository) AppendLog(ctx context.Context, at time.Time, data []byte) error {
	name := logsDir + "/" + timedName(at)
	return r.put(ctx, name, r.seal(nil, name, compress(data)))
}

// Logs returns, in order, the names of the pieces of log from a time on.
func (r *Repository) Logs(ctx context.Context, from time.Time) ([]string, error) {
	names, err := r.names(ctx, logsDir)
	first, _ := slices.BinarySearch(names, timePrefix(from))
	return names[first:], err
}

// ReadLog returns a piece of log.
func (r *Repository) ReadLog(ctx context.Context, name string) ([]byte, error) {
	return r.read(ctx, logsDir+"/"+name, 0, 0)
}
