package dynamo

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

// A Local calls the API as the node itself, within the process, in the default namespace.
// It needs no port and no login. Its requests are not throttled, measured or made to fail.
type Local struct{ server *Server }

// Local returns a way for the node to call its own API.
func (s *Server) Local() Local {
	return Local{New(Config{Store: s.store, Backups: s.backups, Jobs: s.jobs, Now: s.store.Catalog.Now, Logger: s.logger})}
}

// A LocalError is an error as a client would get it.
type LocalError struct {
	Type    string `json:"__type"`
	Message string `json:"message,case:ignore"`
}

func (e *LocalError) Error() string { return e.Message }

// ErrorCode returns a name such as ValidationException, as the errors of AWS's SDK do.
func (e *LocalError) ErrorCode() string { return e.Type[strings.LastIndex(e.Type, "#")+1:] }

// Call runs an operation such as CreateTable. The request and the reply are the API's JSON.
func (l Local) Call(ctx context.Context, operation string, request []byte) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	r.Header.Set("X-Amz-Target", tablesTarget+operation)
	var reply localReply
	l.server.ServeHTTP(&reply, r)
	if reply.status == http.StatusOK {
		return reply.Bytes(), nil
	}
	refusal := new(LocalError)
	if err := json.Unmarshal(reply.Bytes(), refusal); err != nil {
		return nil, err
	}
	return nil, refusal
}

// A localReply is an http.ResponseWriter that keeps the status and the body.
type localReply struct {
	bytes.Buffer
	status int
}

func (r *localReply) Header() http.Header    { return http.Header{} }
func (r *localReply) WriteHeader(status int) { r.status = status }
