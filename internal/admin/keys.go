package admin

import (
	"errors"
	"net/http"
	"slices"

	"github.com/anillodb/anillo/internal/auth"
)

// KeyRequest names the role to make an access key for, or the key to delete.
type KeyRequest struct {
	Role string `json:"role,omitempty"`
	ID   string `json:"id,omitempty"`
}

var errNoLogins = refuse(http.StatusConflict, "this node runs without --auth, so it accepts any access key")

// keysOf returns the keys that a request may manage: its own role's, or for a superuser, all.
func (s *Server) keysOf(r *http.Request) []auth.AccessKey {
	return slices.DeleteFunc(s.Auth.AccessKeys(), func(key auth.AccessKey) bool { return !s.mayActFor(r, key.Role) })
}

func (s *Server) mayActFor(r *http.Request, role string) bool {
	return roleOf(r) == role || s.Auth.IsSuperuser(roleOf(r))
}

func (s *Server) listKeys(r *http.Request) (any, error) {
	if s.Auth == nil {
		return nil, errNoLogins
	}
	return append([]auth.AccessKey{}, s.keysOf(r)...), nil
}

func (s *Server) createKey(r *http.Request) (any, error) {
	request, err := decode[KeyRequest](r)
	switch {
	case err != nil:
		return nil, err
	case s.Auth == nil:
		return nil, errNoLogins
	case !s.mayActFor(r, request.Role):
		return nil, refuse(http.StatusForbidden, "only a superuser may make a key for another role")
	}
	key, err := s.Auth.CreateAccessKey(r.Context(), request.Role)
	return key, keyError(err)
}

func (s *Server) deleteKey(r *http.Request) (any, error) {
	request, err := decode[KeyRequest](r)
	switch {
	case err != nil:
		return nil, err
	case s.Auth == nil:
		return nil, errNoLogins
	case !slices.ContainsFunc(s.keysOf(r), func(key auth.AccessKey) bool { return key.ID == request.ID }):
		return nil, refuse(http.StatusNotFound, "%s can see no access key with the id %q", roleOf(r), request.ID)
	}
	return request, keyError(s.Auth.DeleteAccessKey(r.Context(), request.ID))
}

func keyError(err error) error {
	if errors.Is(err, auth.ErrKeyRefused) {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return err
}
