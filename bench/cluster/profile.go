//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/anillodb/anillo/internal/cli"
)

const (
	// asNode, in the environment, makes this program run as the anillo command. It holds the node's address.
	asNode      = "RUN_AS_ANILLO"
	profilePort = ":7081"
)

// runNode is the anillo command, with a port that starts and stops a profile of the CPU or of locks.
func runNode() int {
	var profile bytes.Buffer
	mux := http.NewServeMux()
	mux.HandleFunc("POST /start", func(w http.ResponseWriter, _ *http.Request) {
		if err := pprof.StartCPUProfile(&profile); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	mux.HandleFunc("POST /locks/start", func(http.ResponseWriter, *http.Request) { runtime.SetMutexProfileFraction(1) })
	mux.HandleFunc("GET /locks", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(waitsBySite()) })
	mux.HandleFunc("POST /stop", func(w http.ResponseWriter, _ *http.Request) {
		if runtime.SetMutexProfileFraction(0) > 0 {
			_ = pprof.Lookup("mutex").WriteTo(w, 0)
			return
		}
		pprof.StopCPUProfile()
		_, _ = profile.WriteTo(w)
	})
	go func() { fmt.Fprintln(os.Stderr, http.ListenAndServe(os.Getenv(asNode)+profilePort, mux)) }()
	return cli.Main()
}

// post sends a request to each node's profile port.
func (c *cluster) post(path string) error {
	for _, n := range c.nodes {
		if _, err := n.Request(http.MethodPost, profilePort, path); err != nil {
			return err
		}
	}
	return nil
}

// saveProfiles writes NAME.1.pprof and so on.
func (c *cluster) saveProfiles(dir, name string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for i, n := range c.nodes {
		profile, err := n.Request(http.MethodPost, profilePort, "/stop")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s.%d.pprof", name, i+1)), profile, 0o644); err != nil {
			return err
		}
	}
	return nil
}
