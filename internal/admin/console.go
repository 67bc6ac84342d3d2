package admin

import (
	"embed"
	"net/http"
	"path"
)

//go:embed console
var consoleFiles embed.FS

// consolePolicy lets the console run only its own files and talk only to this node.
// With trusted types and no policy for them, the browser refuses to parse any string
// as markup, so stored text stays text.
const consolePolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// consoleTypes overrides the system's table of types, which on Windows may call scripts plain text.
var consoleTypes = map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

func console() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path[1:]
		if name == "" {
			name = "console/index.html"
		}
		content, err := consoleFiles.ReadFile(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Security-Policy", consolePolicy)
		w.Header().Set("Content-Type", consoleTypes[path.Ext(name)]+"; charset=utf-8")
		_, _ = w.Write(content) // The client has gone.
	}
}

// RingToken ends a range of the ring, which belongs first to the node with HostID.
type RingToken struct {
	Token  int64  `json:"token,string"`
	HostID string `json:"host_id"`
}

// Ring lists every node's tokens, in no order, and the keyspaces that are placed by them.
type Ring struct {
	Self      string      `json:"self"`
	Tokens    []RingToken `json:"tokens"`
	Keyspaces []string    `json:"keyspaces"`
}

func (s *Server) ring(*http.Request) (any, error) {
	state := s.Cluster.State()
	ring := Ring{Self: s.Cluster.Node().HostID.String(), Tokens: []RingToken{}, Keyspaces: []string{}}
	for _, n := range state.Nodes {
		for _, token := range n.Tokens {
			ring.Tokens = append(ring.Tokens, RingToken{token, n.HostID.String()})
		}
	}
	for _, k := range state.Schema.Keyspaces() {
		if state.Placement(k.Name) != nil {
			ring.Keyspaces = append(ring.Keyspaces, k.Name)
		}
	}
	return ring, nil
}
