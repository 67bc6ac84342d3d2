package cql

import (
	"cmp"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/statement"
)

// Session runs statements from inside the process, as a connection would. It is
// not safe for concurrent use.
type Session struct {
	server *Server
	session
}

// NewSession returns a session with the permissions of role. The empty role is
// the node itself, which may do anything.
func (s *Server) NewSession(role string) *Session {
	return &Session{server: s, session: session{role: role}}
}

// Use sets the keyspace of the names that have none. It need not exist.
func (s *Session) Use(keyspace string) { s.keyspace = keyspace }

// Execute runs one statement. The caller gives req its context, values,
// consistency and paging, and afterwards finds warnings in it. An error is a
// *cqlerr.Error.
func (s *Session) Execute(text string, req *statement.Request) (*statement.Result, error) {
	now := s.server.Env.Now()
	req.Role, req.Serial = s.role, cmp.Or(req.Serial, coordinator.Serial)
	req.SetNow(now, 0)
	req.Timestamp = s.server.Env.Timestamp(now)

	var res statement.Result
	p, err := s.server.plan(text, s.keyspace)
	if err == nil {
		err = s.server.run(p, req, &res)
	}
	if err != nil {
		return nil, clientError(err)
	}
	s.keyspace = cmp.Or(res.Keyspace, s.keyspace)
	return &res, nil
}
