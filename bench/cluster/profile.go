//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/anillodb/anillo/internal/cli"
)

const (
	// asNode, in the environment, makes this program run as the anillo command. It holds the node's address.
	asNode      = "RUN_AS_ANILLO"
	profilePort = ":7081"
)

// runNode is the anillo command, with a port that starts and stops a CPU profile.
func runNode() int {
	var profile bytes.Buffer
	mux := http.NewServeMux()
	mux.HandleFunc("POST /start", func(w http.ResponseWriter, _ *http.Request) {
		if err := pprof.StartCPUProfile(&profile); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	mux.HandleFunc("POST /stop", func(w http.ResponseWriter, _ *http.Request) {
		pprof.StopCPUProfile()
		_, _ = profile.WriteTo(w)
	})
	go func() { fmt.Fprintln(os.Stderr, http.ListenAndServe(os.Getenv(asNode)+profilePort, mux)) }()
	return cli.Main()
}

func (c *cluster) startProfiles() error {
	for _, n := range c.nodes {
		if _, err := n.Request(http.MethodPost, profilePort, "/start"); err != nil {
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
