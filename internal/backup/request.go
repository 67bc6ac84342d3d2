package backup

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// A Request is one step of a backup or a restore. Which fields count depends on Op.
type Request struct {
	Op string `json:"op"`
	// Node is the one to take the step, or zero for the one that is asked.
	Node    ring.NodeID `json:"node,omitzero"`
	Session string      `json:"session,omitzero"`
	Table   row.TableID `json:"table,omitzero"`
	File    int         `json:"file,omitzero"`
	// From and To bound a stretch of a file or of the commit log. For a snapshot, To is the asker's epoch.
	From int64  `json:"from,omitzero"`
	To   int64  `json:"to,omitzero"`
	Data []byte `json:"data,omitzero"`
}

// PatchFile is the File of a request for a table's patch.
const PatchFile = -1

// A Comparison asks a node for its patch of a table.
type Comparison struct {
	Table    *schema.Table `json:"table"`
	Segments Segments      `json:"segments"`
	// Now is the time of the cut, in seconds.
	Now int64 `json:"now"`
	// Incremental says that the parent backup compared the same replicas, and that this node has lost nothing since.
	// Only what has come since then can differ, and what differed then: the Earlier patch, if there was one.
	Incremental bool   `json:"incremental"`
	Earlier     *Patch `json:"earlier,omitzero"`
}

// MaxRequestBytes bounds an encoded Request.
const MaxRequestBytes = 256 << 20

// A Caller has a node answer a request: it is the Do of a node.Service, or a way to reach that.
type Caller func(context.Context, Request) ([]byte, error)

// The operations. docs/formats/backup.md describes them.
const (
	OpCut      = "cut"
	OpFlush    = "flush"
	OpShut     = "shut"
	OpReopen   = "reopen"
	OpSnapshot = "snapshot"
	OpRead     = "read"
	OpCount    = "count"
	OpRecall   = "recall"
	OpTally    = "tally"
	OpCompare  = "compare"
	OpScan     = "scan"
	OpUsage    = "usage"
	OpRenew    = "renew"
	OpRelease  = "release"
	OpDuties   = "duties"
	OpTail     = "tail"
	OpLog      = "log"
	OpArchive  = "archive"
	OpRequire  = "require"
	OpBegin    = "begin"
	OpLoad     = "load"
	OpPublish  = "publish"
)

const (
	// RequestTimeout is how long a node has for a request that does not go through a whole table.
	RequestTimeout = 30 * time.Second
	// SessionLifetime is how long a node keeps what a silent driver has asked for.
	SessionLifetime = 5 * time.Minute
)

// Ask makes a call whose answer is JSON.
func Ask[T any](ctx context.Context, call Caller, req Request) (answer T, err error) {
	reply, err := call(ctx, req)
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(reply, &answer)
	return answer, err
}

// AskWith is Ask for a request whose Data is the JSON of a value.
func AskWith[T any](ctx context.Context, call Caller, req Request, data any) (answer T, err error) {
	req.Data, err = json.Marshal(data)
	if err != nil {
		return answer, err
	}
	return Ask[T](ctx, call, req)
}

// NewSessionID returns a random name for a session.
func NewSessionID() string { return strings.ToLower(rand.Text()[:12]) }

// Hold renews sessions, given as requests with no operation, until the returned function releases them.
func Hold(ctx context.Context, call Caller, held ...Request) (release func()) {
	send := func(ctx context.Context, op string) {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		_ = wait.Each(ctx, held, func(_ int, req Request) error { // a lost session fails its next use, and one that is left expires
			req.Op = op
			_, err := call(ctx, req)
			return err
		})
	}
	ctx, stop := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.Sleep(ctx, SessionLifetime/5) == nil {
			send(ctx, OpRenew)
		}
	})
	return func() {
		stop()
		renewing.Wait()
		send(context.WithoutCancel(ctx), OpRelease)
	}
}
