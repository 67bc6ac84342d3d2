// Package dynamo is the front door for the DynamoDB and DynamoDB Streams APIs.
//
// It authenticates, validates and authorises a request in AWS's order and words,
// turns it into reads and writes of package store, and accounts for its capacity.
// It keeps no state that a request depends on, so any node serves any request.
package dynamo

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// maxPooledBytes is the largest buffer that is kept for the next request.
const maxPooledBytes = 256 << 10

// Config is what a Server stands on, and how it behaves.
type Config struct {
	Store   *store.Store
	Backups *node.Service
	Jobs    *jobs.Runner
	// Tracker is told of each read and write of a partition. It may be nil.
	Tracker *insight.Tracker
	// Auth is nil if any credentials pass.
	Auth *auth.Authority
	// Throttle enforces AWS's limits on throughput and item collections.
	Throttle bool
	// CORS lets web pages call a server that has no Auth.
	CORS bool
	// Health, if set, says what keeps the node from serving well.
	Health func() error
	Now    func() time.Time
	Logger *slog.Logger
	// SlowQuery, if positive, is how long a request may take before it is logged.
	SlowQuery time.Duration
	// Controls is nil outside an application's tests.
	Controls *testcontrol.Controls
	// EnterNamespace, if set, gives each access key a namespace. It is called before each request.
	EnterNamespace func(ctx context.Context, namespace string) error
}

// A Server is the API's http.Handler.
type Server struct {
	// Meter measures the clients' requests.
	Meter *measure.Meter

	shedder     *admission.Shedder
	share       *budget.Share
	limiter     admission.Limiter
	controls    *testcontrol.Controls
	store       *store.Store
	backups     *node.Service
	jobs        *jobs.Runner
	auth        *auth.Authority
	tracker     *insight.Tracker
	allTables   *catalog.Selection[catalog.Table] // of every namespace
	throttle    *capacity.Throttle
	collections capacity.Collections
	cors        bool
	health      func() error
	called      atomic.Bool
	draining    atomic.Bool
	stopping    chan struct{} // closed once draining is set
	warned      sync.Map      // by topic
	enter       func(context.Context, string) error
	logger      *slog.Logger
}

// New returns a server.
func New(c Config) *Server {
	s := &Server{
		Meter: measure.New(c.SlowQuery), controls: c.Controls, tracker: c.Tracker, health: c.Health,
		shedder: admission.NewShedder(), share: &c.Store.Budget().Clients,
		store: c.Store, backups: c.Backups, jobs: c.Jobs, auth: c.Auth, cors: c.CORS || c.Auth != nil,
		collections: capacity.Collections{Store: c.Store, Now: c.Now, Limit: capacity.MaxCollectionBytes}, enter: c.EnterNamespace, logger: c.Logger,
	}
	s.stopping = make(chan struct{})
	s.allTables = c.Store.Catalog.SelectTables(func(*catalog.Table) bool { return true })
	if c.Throttle {
		s.throttle = capacity.NewThrottle(c.Now)
	}
	return s
}

// warnOnce logs the first warning on a topic since the node started.
func (s *Server) warnOnce(topic, message string, args ...any) {
	if _, warned := s.warned.LoadOrStore(topic, true); !warned {
		s.logger.Warn(message, args...)
	}
}

// A call is one request being served.
type call struct {
	*Server
	// catalog is that of the request's namespace.
	catalog *catalog.Catalog
	ctx     context.Context
	role    string
	host    string
	// invocation is the same in each of an SDK's tries of a request, or empty.
	invocation string
	body       bytes.Buffer
	memory     budget.Reservation
	// touched is the last table whose items were asked for, and kind says how.
	touched string
	kind    measure.Kind
	// injection is empty outside an application's tests.
	injection injection
	// reply starts as "{". An operation may add members that are already JSON,
	// each with a comma after it, ahead of those of the value that it returns.
	reply      []byte
	replyClaim budget.Claim // covers the items of a page
}

// now reads the clock of the request's namespace.
func (c *call) now() time.Time { return c.catalog.Now() }

var calls = sync.Pool{New: func() any { return new(call) }}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refusal := admission.Refusal(r.Context())
	if s.draining.Load() || refusal != nil {
		w.Header().Set("Connection", "close") // the client's next connection goes to another node
	}
	if r.Header["Origin"] != nil && !s.admitBrowser(w, r) {
		return
	}
	switch {
	case r.Method == http.MethodPost:
		if !s.called.Load() { // a store on each request would make cores contend
			s.called.Store(true)
		}
		s.servePost(w, r, refusal)
	case refusal != nil:
		http.Error(w, refusal.Error(), http.StatusServiceUnavailable)
	case r.Method == http.MethodGet && r.URL.Path == "/":
		s.serveHealth(w, r)
	default:
		http.NotFound(w, r)
	}
}

// admitBrowser gives a web page AWS's CORS answers, or refuses it. It reports
// whether the request is still to be served.
func (s *Server) admitBrowser(w http.ResponseWriter, r *http.Request) bool {
	if !s.cors {
		http.Error(w, "requests from web pages are refused: start the server with --auth or --dynamo-cors", http.StatusForbidden)
		return false
	}
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Access-Control-Expose-Headers", "x-amzn-RequestId,x-amzn-ErrorType,x-amzn-ErrorMessage,Date")
	if r.Method != http.MethodOptions {
		return true
	}
	h.Set("Access-Control-Max-Age", "172800")
	for asked, allowed := range map[string]string{"Headers": "Headers", "Method": "Methods"} {
		if v := r.Header.Get("Access-Control-Request-" + asked); v != "" {
			h.Set("Access-Control-Allow-"+allowed, v)
		}
	}
	return false
}

var contentType = []string{"application/x-amz-json-1.0"}

func (s *Server) servePost(w http.ResponseWriter, r *http.Request, refusal error) {
	c := calls.Get().(*call)
	c.Server, c.ctx, c.host, c.reply = s, r.Context(), r.Host, append(c.reply[:0], '{')
	c.catalog = s.store.Catalog
	c.invocation = r.Header.Get("Amz-Sdk-Invocation-Id")
	c.memory.Begin(s.share, memoryPatience)
	defer c.release()
	status, start := http.StatusOK, s.Meter.Start()
	err := panics.Run(func() error {
		if refusal != nil {
			return fault.New(fault.ServiceUnavailable, "Too many connections: %v", refusal)
		}
		out, err := c.run(w, r)
		if err != nil {
			return err
		}
		return c.finish(out)
	})
	if err != nil {
		status = c.fail(err)
	}
	c.awaitDelay()
	c.count(r, start, err)
	h := w.Header()
	h["Content-Type"] = contentType
	values := []string{ // one allocation for three headers
		strconv.Itoa(len(c.reply)),
		strconv.FormatUint(uint64(crc32.ChecksumIEEE(c.reply)), 10),
		strconv.FormatUint(rand.Uint64(), 32),
	}
	h["Content-Length"], h["X-Amz-Crc32"], h["X-Amzn-Requestid"] = values[:1:1], values[1:2:2], values[2:]
	w.WriteHeader(status)
	c.writeReply(w)
}

func (c *call) release() {
	c.memory.End()
	if c.body.Cap()+cap(c.reply) <= maxPooledBytes {
		c.Server, c.ctx, c.role, c.touched, c.kind = nil, nil, "", "", measure.Other
		c.injection = injection{}
		c.body.Reset()
		calls.Put(c)
	}
}

func (c *call) run(w http.ResponseWriter, r *http.Request) (out any, err error) {
	if err := c.admit(w, r); err != nil {
		return nil, err
	}
	if c.auth != nil {
		if c.role, err = authenticate(c.auth, r, c.body.Bytes(), time.Now()); err != nil {
			return nil, err
		}
	}
	target := r.Header.Get("X-Amz-Target")
	serve := operations[target]
	if serve == nil {
		return nil, fault.New(fault.UnknownOperation, "The operation %q is not supported", target)
	}
	if !c.limiter.Enter() {
		return nil, errBehind
	}
	defer c.limiter.Exit()
	if c.controls != nil || c.enter != nil {
		return c.runInTest(r, serve)
	}
	return c.retry(serve)
}

// retry runs an operation until it has had the memory that it needs. One that is short of it has changed nothing.
func (c *call) retry(serve operation) (out any, err error) {
	err = c.memory.Retry(c.ctx, func() error {
		c.replyClaim = c.memory.Claim()
		out, err = serve(c)
		if errors.Is(err, budget.ErrShort) {
			out = nil
			c.reply = []byte{'{'}
		}
		return err
	})
	return out, err
}

// add puts a member that is already JSON in the reply, unless it is empty.
func (c *call) add(name string, value []byte) {
	if len(value) > 0 {
		c.reply = append(append(append(append(append(c.reply, '"'), name...), `":`...), value...), ',')
	}
}

// noBody is the reply of an operation that returns not even an empty object.
type noBody struct{}

// finish completes the reply with the members of out.
func (c *call) finish(out any) error {
	if out == (noBody{}) {
		c.reply = c.reply[:0]
		return nil
	}
	if out != nil {
		members, err := json.Marshal(out, json.Deterministic(true), json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		c.reply = append(c.reply, members[1:len(members)-1]...)
	}
	c.reply = append(bytes.TrimSuffix(c.reply, []byte(",")), '}')
	return nil
}
