package admin

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAPanicIsA500(t *testing.T) {
	var logged bytes.Buffer
	server, api := NewServer(Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}), http.NewServeMux()
	api.HandleFunc("/", func(http.ResponseWriter, *http.Request) { panic("a bug") })
	server.api.Store(api)
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/api/status", nil))
	if reply.Code != http.StatusInternalServerError || !strings.Contains(logged.String(), "TestAPanicIsA500") {
		t.Errorf("got %d, and the log says %q", reply.Code, &logged)
	}
}
