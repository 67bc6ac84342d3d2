package cluster_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/admin"
)

// httpClient opens a connection for each request in flight, up to nearly as many as a node takes.
var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{MaxConnsPerHost: 4000, MaxIdleConnsPerHost: 4000}}

// callDynamo decodes the reply into out, unless that is nil.
func (p *process) callDynamo(operation string, out any, body string) error {
	request, _ := http.NewRequest(http.MethodPost, "http://"+p.ip+":8000", strings.NewReader(body))
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", operation, reply)
	case err != nil || out == nil:
		return err
	}
	return json.Unmarshal(reply, out)
}

// status asks what `anillo status` does, without the cost of a process. It is empty while the node starts.
func (p *process) status() (status admin.ClusterStatus) {
	p.t.Helper()
	response, err := httpClient.Get("http://" + p.ip + ":7080/api/cluster")
	if err != nil {
		return status
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		must(p.t, json.NewDecoder(response.Body).Decode(&status))
	}
	return status
}

// metrics returns the node's figures by name.
func (p *process) metrics() map[string]int {
	response, err := httpClient.Get("http://" + p.ip + ":7080/metrics")
	must(p.t, err)
	defer response.Body.Close()
	figures := map[string]int{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		if n, err := strconv.ParseFloat(text, 64); err == nil {
			figures[name] = int(n)
		}
	}
	return figures
}

// usage returns what the node holds of each resource.
func (p *process) usage() map[string]int {
	var disk int64
	must(p.t, filepath.Walk(p.data, func(_ string, info fs.FileInfo, gone error) error {
		if gone == nil {
			disk += info.Size()
		}
		return nil
	}))
	m := p.metrics()
	usage := map[string]int{
		"MiB resident": m["process_resident_memory_bytes"] >> 20, "goroutines": m["go_goroutines"], "open files": m["process_open_fds"],
	}
	for resource, used := range usage {
		if used == 0 {
			p.t.Fatalf("/metrics does not give the %s", resource)
		}
	}
	usage["MiB on disk"] = int(disk >> 20)
	return usage
}
