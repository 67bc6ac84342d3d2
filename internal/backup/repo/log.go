package repo

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Log is a piece of a database's log. Its name is its time, its number and its source's tag.
type Log struct {
	Name string
	Size int64
}

func (l Log) object() string { return logsDir + "/" + l.Name }

// field returns a part of the name as a number, or zero if the name has no such part.
func (l Log) field(i int) int64 {
	parts := strings.Split(l.Name, "-")
	if i >= len(parts) {
		return 0
	}
	n, _ := strconv.ParseInt(parts[i], 16, 64)
	return n
}

// Time is about when the piece was written.
func (l Log) Time() time.Time { return time.UnixMicro(l.field(0)).UTC() }

func (l Log) number() int64 { return l.field(1) }

// logNumbers is how many numbers a name has room for.
const logNumbers = 1 << (8 * idBytes)

// nextNumber is that of the piece after l. The zero Log comes before the first.
func (l Log) nextNumber() int64 {
	if l.Name == "" {
		return 0
	}
	return (l.number() + 1) % logNumbers
}

// First reports whether the name proves that no piece was written before l.
func (l Log) First() bool { return l.Follows(Log{}) }

// Follows reports whether the names prove that no piece was written between previous and l.
func (l Log) Follows(previous Log) bool { return l.number() == previous.nextNumber() }

// logTag stands for a source in the names of its logs. It says nothing to whoever lacks the key.
func (r *Repository) logTag(source string) string {
	return hex.EncodeToString(must(hkdf.Expand(sha256.New, r.master, "source/"+source, idBytes)))
}

func tagOf(log string) string { return log[strings.LastIndex(log, "-")+1:] }

// AppendLog stores the piece of a source's log that comes after previous, whatever the clock says.
func (r *Repository) AppendLog(ctx context.Context, source string, previous Log, data []byte) (Log, error) {
	at := r.now()
	if earliest := previous.Time().Add(time.Microsecond); at.Before(earliest) {
		at = earliest
	}
	l := Log{Name: fmt.Sprintf("%s-%0*x-%s", timePrefix(at), 2*idBytes, previous.nextNumber(), r.logTag(source))}
	sealed := r.seal(nil, l.object(), compress(data))
	l.Size = int64(len(sealed))
	return l, r.put(ctx, l.object(), sealed)
}

// logsByTag returns the pieces of each log, in order.
func (r *Repository) logsByTag(ctx context.Context) (map[string][]Log, error) {
	sizes, err := r.list(ctx, logsDir)
	logs := map[string][]Log{}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		logs[tagOf(name)] = append(logs[tagOf(name)], Log{name, sizes[name]})
	}
	return logs, err
}

// Logs returns, in order, the pieces of a source's log from a time on.
func (r *Repository) Logs(ctx context.Context, source string, from time.Time) ([]Log, error) {
	logs, err := r.logsByTag(ctx)
	first := timePrefix(from)
	return slices.DeleteFunc(logs[r.logTag(source)], func(l Log) bool { return l.Name < first }), err
}

// ReadLogs visits pieces of log in order, until visit fails. For a piece that is damaged or
// missing, visit is given that in place of data. Progress is reported under the name of a stage.
func (r *Repository) ReadLogs(ctx context.Context, stage string, logs []Log, visit func(Log, []byte, *Damage) error) error {
	progress := r.newMeter(stage, 0)
	for _, l := range logs {
		progress.total += l.Size
	}
	type outcome struct {
		data   []byte
		damage *Damage
	}
	read := func(ctx context.Context, l Log) (outcome, error) {
		data, err := r.read(ctx, l.object(), 0, 0)
		if d := damageOf(err); d != nil {
			return outcome{damage: d}, nil
		}
		return outcome{data: data}, err
	}
	return inOrder(ctx, logs, read, func(l Log, o outcome) error {
		progress.add(l.Size)
		return visit(l, o.data, o.damage)
	})
}

// A Gap is a place in a log from which pieces are missing.
type Gap struct{ From, To time.Time }

func (g *Gap) Error() string {
	return fmt.Sprintf("the archived commit log has a gap: what was archived between %s and %s is missing",
		g.From.UTC().Format(time.RFC3339Nano), g.To.UTC().Format(time.RFC3339Nano))
}

// maxGapPieces is the longest gap that numbers reveal. Pieces that are further apart
// come from a release that numbered them at random.
const maxGapPieces = 1 << 16

// AfterGaps returns the pieces of a log that follow the last gap in their numbers.
func AfterGaps(logs []Log) []Log {
	for gap := FindGap(logs); gap != nil; gap = FindGap(logs) {
		logs = logs[slices.IndexFunc(logs[1:], func(l Log) bool { return !l.Time().Before(gap.To) })+1:]
	}
	return logs
}

// FindGap returns the first gap in the numbers of a log's pieces, or nil.
func FindGap(logs []Log) *Gap {
	var highest Log // two nodes that both think it their turn repeat numbers
	for i, l := range logs {
		switch step := l.number() - highest.number(); {
		case i == 0 || step == 1 || step > maxGapPieces || step < -maxGapPieces:
			highest = l
		case step > 1:
			return &Gap{highest.Time(), l.Time()}
		}
	}
	return nil
}

// CheckLogs returns a *[Gap] if the names of the pieces show one in the log of a source, or of any if that is empty.
// Names cannot tell a lost start from a pruned one, so each audit is shown the first piece of its log.
func (r *Repository) CheckLogs(ctx context.Context, source string, audits ...LogAudit) error {
	if err := r.checkNumbers(ctx, source); err != nil {
		return err
	}
	for _, audit := range audits {
		logs, err := r.Logs(ctx, audit.Source, time.Time{})
		if err != nil {
			return err
		}
		err = r.ReadLogs(ctx, "", logs[:min(len(logs), 1)], func(l Log, data []byte, _ *Damage) error { return audit.Visit(l, data) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Repository) checkNumbers(ctx context.Context, source string) error {
	find := func() (*Gap, error) {
		logs, err := r.logsByTag(ctx)
		for _, tag := range slices.Sorted(maps.Keys(logs)) {
			if gap := FindGap(logs[tag]); gap != nil && (source == "" || tag == r.logTag(source)) {
				return gap, nil
			}
		}
		return nil, err
	}
	// A listing beside a prune or an append can show a gap that never was, but not the same one twice.
	var suspected Gap
	for range maxParentRaces {
		gap, err := find()
		if gap == nil {
			return err
		}
		if *gap == suspected {
			break
		}
		suspected = *gap
	}
	return &suspected
}
