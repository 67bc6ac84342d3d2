package admin

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
)

// checkOrigin refuses what a foreign web page could have a browser send: a
// request to a name that the page's owner has pointed at this address, or one
// that carries the page's origin.
func (s *Server) checkOrigin(r *http.Request) error {
	if s.ClientCertificates && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0) {
		return refuse(http.StatusForbidden, "this node demands a client certificate: give --client-cert and --client-key")
	}
	if r.URL.Path == metricsPath {
		return nil // A scraper knows the node by whatever name its discovery gave.
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !s.knownAs(host) {
		return refuse(http.StatusForbidden, "this node is not known as %q: use its IP address, or start it with --allow-host %s", host, host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return refuse(http.StatusForbidden, "requests from the origin %q are refused", origin)
		}
	}
	if site := r.Header.Get("Sec-Fetch-Site"); r.Method != http.MethodGet && strings.HasSuffix(site, "-site") {
		return refuse(http.StatusForbidden, "requests from other sites are refused")
	}
	return nil
}

func (s *Server) knownAs(host string) bool {
	_, err := netip.ParseAddr(host)
	matches := func(name string) bool { return strings.EqualFold(name, host) }
	return err == nil || matches("localhost") || slices.ContainsFunc(s.Hosts, matches)
}

type roleKey struct{}

// loggedIn lets any role through. On a node without logins it lets everyone.
func (s *Server) loggedIn(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		role, err := s.logIn(r)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), roleKey{}, role)))
	}
}

// superuser lets only superusers through. On a node without logins it lets everyone.
func (s *Server) superuser(next http.Handler) http.HandlerFunc {
	return s.loggedIn(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if role := roleOf(r); !s.Auth.IsSuperuser(role) {
			s.fail(w, r, refuse(http.StatusForbidden, "%s is not a superuser, which this request needs", role))
			return
		}
		next.ServeHTTP(w, r)
	}))
}

// roleOf returns who sent a request that has passed loggedIn.
func roleOf(r *http.Request) string {
	role, _ := r.Context().Value(roleKey{}).(string)
	return role
}

func (s *Server) logIn(r *http.Request) (role string, err error) {
	if s.Auth == nil {
		return "", nil
	}
	role, password, ok := r.BasicAuth()
	if !ok {
		return "", refuse(http.StatusUnauthorized, "this node demands a login: give --user, and set ANILLO_PASSWORD")
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	if err = s.Auth.Login(r.Context(), role, password, from.Addr()); err == nil {
		return role, nil
	}
	if errors.Is(err, auth.ErrThrottled) {
		return "", refuse(http.StatusTooManyRequests, "%v", err)
	}
	s.Logger.Warn("admin login refused", "client", from)
	return "", refuse(http.StatusUnauthorized, "%v", err)
}
