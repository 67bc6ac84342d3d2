package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	json "github.com/go-json-experiment/json/v1"
)

const (
	// maxIdleConnections is enough for the reads that a backup has in flight.
	maxIdleConnections = 16
	// maxPresizedBytes bounds the memory that is taken on the word of an answer's header.
	maxPresizedBytes = 4 << 20
)

// Client calls a node's admin API.
type Client struct {
	// User and Password are sent if User is set.
	User, Password string

	base string
	http http.Client
}

// NewClient returns a client of the node at address, a host and port. It uses
// HTTPS if config is not nil, and never a proxy.
func NewClient(address string, config *tls.Config) *Client {
	scheme := "http://"
	if config != nil {
		scheme = "https://"
	}
	return &Client{base: scheme + address, http: http.Client{Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: maxIdleConnections}}}
}

// Close drops the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Get decodes the JSON at path into result. The node's refusal is an *Error.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	return c.do(ctx, http.MethodGet, path, nil, result)
}

// Post sends body as JSON, and decodes the answer into result unless that is nil.
func (c *Client) Post(ctx context.Context, path string, body, result any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, path, encoded, result)
}

func (c *Client) do(ctx context.Context, method, path string, body []byte, result any) error {
	answer, err := c.exchange(ctx, method, path, body)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(answer, result)
}

func (c *Client) exchange(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.User != "" {
		req.SetBasicAuth(c.User, c.Password)
	}
	resp, err := c.http.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the admin port at %s (%w); check that the node runs, and that --host names its admin port", c.base, e.Err)
	}
	defer resp.Body.Close()
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), maxPresizedBytes)+bytes.MinRead))
	_, err = buffer.ReadFrom(resp.Body)
	answer := buffer.Bytes()
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode != http.StatusOK:
		e := &Error{Status: resp.StatusCode}
		if json.Unmarshal(answer, e) != nil || e.Message == "" {
			e.Message = fmt.Sprintf("%s answered %s: %.200s", c.base+path, resp.Status, bytes.TrimSpace(answer))
		}
		return nil, e
	}
	return answer, nil
}
