package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const maxAnswer = 256 << 20

// ErrUnreachable says that no server answered.
var ErrUnreachable = errors.New("no answer")

// ErrUnauthorized says that the server wants another token.
var ErrUnauthorized = errors.New("the token is missing or wrong")

// Client asks a server.
type Client struct {
	base, token string
	http        http.Client
}

// NewClient returns a client of the server at a URL, or at a bare HOST:PORT.
func NewClient(server, token string) (*Client, error) {
	full := server
	if !strings.Contains(server, "://") {
		full = "http://" + server
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.User != nil {
		return nil, fmt.Errorf("the server must be a URL such as http://%s", DefaultAddr)
	}
	u.Fragment = "" // as pasted from the page
	c := &Client{base: strings.TrimSuffix(strings.TrimSuffix(u.String(), "/"), strings.TrimSuffix(Prefix, "/")), token: token}
	c.http.Timeout = questionTime + 30*time.Second
	// The token goes to the server that was named, and to no other.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Ask asks as [query.Service.Ask] does, and reads the answer into result. What
// the server finds wrong with the question comes back as a [*Problem].
func (c *Client) Ask(ctx context.Context, path string, params url.Values, result any) error {
	if strings.Contains(path, "{id}") {
		path = strings.Replace(path, "{id}", url.PathEscape(params.Get("id")), 1)
		params = maps.Clone(params)
		params.Del("id")
	}
	return c.do(ctx, http.MethodGet, path+"?"+params.Encode(), nil, result)
}

func (c *Client) do(ctx context.Context, method, path string, content []byte, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.base+Prefix+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("%w from %s: %w", ErrUnreachable, c.base, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	body := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	var problem Problem
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s: %w", c.base, ErrUnauthorized)
	case response.StatusCode != http.StatusOK && (body.Decode(&problem) != nil || problem.Message == ""):
		return fmt.Errorf("%s answered %q; is it a hopsight server?", c.base, response.Status)
	case response.StatusCode != http.StatusOK:
		return &problem
	}
	if err := body.Decode(result); err != nil {
		return fmt.Errorf("the answer from %s could not be read (%w); is it a hopsight server?", c.base, err)
	}
	return nil
}
