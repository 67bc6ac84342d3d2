package admin

import (
	"context"
	"net/http"
	"strconv"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/panics"
)

func (s *Server) listBackups(*http.Request) (any, error) { return s.Backups.Report(), nil }

// backupStep serves whoever drives a backup or a restore. The answer is the step's own bytes.
func (s *Server) backupStep(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, backup.MaxRequestBytes)
	req, err := decode[backup.Request](r)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	answer, err := s.Backups.Do(r.Context(), req)
	if err != nil {
		panics.Log(s.Logger, err)
		s.fail(w, r, refuse(http.StatusConflict, "%v", err))
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	_, _ = w.Write(answer) // The client has gone.
}

// BackupStep is a backup.Caller.
func (c *Client) BackupStep(ctx context.Context, req backup.Request) ([]byte, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, http.MethodPost, "/api/backups/step", body)
}
