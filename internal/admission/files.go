package admission

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// advisedFiles has room for the default number of connections on both client ports, and for some SSTables.
	advisedFiles = 10_000
	// A quarter of the limit on open files, up to maxReserve, is kept from clients.
	maxReserve = 512
	// The open files are counted again after staleCount, or after freshCount if they seem too many.
	freshCount = 10 * time.Millisecond
	staleCount = time.Second
	// refusalPatience is how long a refused client has to send the request that is told so.
	refusalPatience = 2 * time.Second

	raiseLimit = "raise it with `ulimit -n`, or LimitNOFILE under systemd"
)

// Files keeps connections from taking the last of the process's file descriptors, without which
// storage could neither log nor flush. It is safe for concurrent use.
type Files struct {
	limit, reserve int
	count          func() int
	logger         *slog.Logger
	complaints     rate.Sometimes

	mu        sync.Mutex
	open      int // at the last count, and the connections since
	countedAt time.Time
}

// NewFiles guards a process that may open limit files, and warns if that is few. Count tells how many are open.
func NewFiles(limit int, count func() int, logger *slog.Logger) *Files {
	if limit < advisedFiles {
		logger.Warn("the limit on open files is low, and each connection and SSTable takes one; "+raiseLimit, "limit", limit, "advised", advisedFiles)
	}
	return &Files{limit: limit, reserve: min(limit/4, maxReserve), count: count, logger: logger, complaints: rate.Sometimes{Interval: time.Minute}}
}

// A Refused connection is to be told Reason, and closed. It closes by itself in a short while.
type Refused struct {
	net.Conn
	Reason error
}

type refusalKey struct{}

// NoteRefusal is the ConnContext of an HTTP server whose handler asks for the [Refusal].
func NoteRefusal(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if refused, ok := conn.(*Refused); ok {
		return context.WithValue(ctx, refusalKey{}, refused.Reason)
	}
	return ctx
}

// Refusal returns why the connection of an HTTP request is refused, or nil.
func Refusal(ctx context.Context) error {
	reason, _ := ctx.Value(refusalKey{}).(error)
	return reason
}

// Clients guards a port of clients. Once only the reserve is left, its connections are [Refused].
// Those may have a quarter of the reserve, and any more are closed at once.
func (f *Files) Clients(l net.Listener) net.Listener {
	return &guardedListener{Listener: l, files: f, refuseBelow: f.reserve, closeBelow: f.reserve * 3 / 4}
}

// Operators guards the admin port, which may have half of the reserve, so that it outlasts the others.
func (f *Files) Operators(l net.Listener) net.Listener {
	return &guardedListener{Listener: l, files: f, refuseBelow: f.reserve / 2, closeBelow: f.reserve / 2}
}

// free returns how many descriptors are left beside that of a new connection. It looks closer if they seem not to be enough.
func (f *Files) free(enough int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open++
	age := time.Since(f.countedAt)
	if age >= staleCount || age >= freshCount && f.limit-f.open < enough {
		f.open = f.count()
		f.countedAt = time.Now()
	}
	return f.limit - f.open
}

func (f *Files) closed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open--
}

type guardedListener struct {
	net.Listener
	files                   *Files
	refuseBelow, closeBelow int // free descriptors
}

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		free := l.files.free(l.refuseBelow)
		if free >= l.refuseBelow {
			return conn, nil
		}
		reason := fmt.Errorf("the node is near its limit of %d open files, and keeps the rest for storage; %s", l.files.limit, raiseLimit)
		l.files.complaints.Do(func() { l.files.logger.Warn("refusing connections: " + reason.Error()) })
		if free >= l.closeBelow {
			time.AfterFunc(refusalPatience, func() { _ = conn.Close() })
			return &Refused{Conn: conn, Reason: reason}, nil
		}
		_ = conn.Close()
		l.files.closed()
	}
}
