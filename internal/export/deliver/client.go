package deliver

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/textfile"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswer      = 64 << 10
	maxSecret      = 16 << 10
	maxCAFile      = 4 << 20
)

// Client posts to one server. Its errors hold no secret, and of the address only the host.
type Client struct {
	base          *url.URL
	authorization string
	secrets       []string
	http          *http.Client
}

// NewClient reads an endpoint's secrets. tokenScheme is the word that the
// server wants before a token, such as "Bearer".
func NewClient(e config.Endpoint, tokenScheme string) (*Client, error) {
	address, urlErr := readSecret(e.URLFile, e.URLEnv)
	password, passwordErr := readSecret(e.PasswordFile, e.PasswordEnv)
	token, tokenErr := readSecret(e.TokenFile, e.TokenEnv)
	transport, caErr := newTransport(e.CAFile)
	if err := errors.Join(urlErr, passwordErr, tokenErr, caErr); err != nil {
		return nil, err
	}
	address, err := config.ParseURL(e.URL + address)
	if err != nil {
		return nil, fmt.Errorf("the address %w", err)
	}
	c := &Client{http: &http.Client{
		Transport: transport, Timeout: requestTimeout,
		// A redirect would turn the POST into a GET, whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.base, _ = url.Parse(address) // checked above
	switch {
	case password != "":
		login := base64.StdEncoding.EncodeToString([]byte(e.Username + ":" + password))
		c.authorization, c.secrets = "Basic "+login, []string{login, password}
	case token != "":
		c.authorization, c.secrets = tokenScheme+" "+token, []string{token}
	}
	for _, part := range []string{c.base.RawQuery, strings.Trim(c.base.Path, "/")} {
		if part != "" {
			c.secrets = append(c.secrets, part)
		}
	}
	return c, nil
}

func readSecret(file, variable string) (string, error) {
	var text, from string
	switch {
	case file != "":
		data, err := textfile.ReadFile(file, maxSecret)
		if err != nil {
			return "", err
		}
		text, from = string(textfile.Clean(data)), file
	case variable != "":
		text, from = os.Getenv(variable), "the environment variable "+variable
	default:
		return "", nil
	}
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", fmt.Errorf("%s is empty", from)
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "", fmt.Errorf("%s must hold one line of text", from)
	}
	return text, nil
}

func newTransport(caFile string) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if caFile == "" {
		return transport, nil
	}
	data, err := textfile.ReadFile(caFile, maxCAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}

// Host returns the part of the address that may be shown.
func (c *Client) Host() string { return c.base.Host }

// SameAddress reports whether both post to the same place.
func (c *Client) SameAddress(o *Client) bool { return c.base.String() == o.base.String() }

// StatusError is an answer other than success.
type StatusError struct {
	Code int
	// Body is what the server said, without our secrets.
	Body       string
	RetryAfter time.Duration
	// whole is Body as it came, since a secret may be a word that matters.
	whole string
}

// Find returns a pattern's match and groups in what the server said, or nil. They may hold a secret.
func (e *StatusError) Find(pattern *regexp.Regexp) []string {
	return pattern.FindStringSubmatch(e.whole)
}

// wrongSetting is a 400 that is not the data's fault: http:// to a TLS port, as
// Go's servers, nginx and Apache put it, or no org for InfluxDB 2.
var wrongSetting = regexp.MustCompile(`(?i)HTTP request (was sent )?to (an )?HTTPS|plain HTTP to an SSL|provide either orgID or org`)

func (e *StatusError) Error() string {
	text := fmt.Sprintf("it answered %d %s", e.Code, http.StatusText(e.Code))
	if e.Body == "" {
		return text
	}
	return fmt.Sprintf("%s: %.300s", text, model.Printable(e.Body))
}

// BlamesData reports whether sending the same again can never work. A wrong
// password or address is not the data's fault, and a reload can mend it.
func (e *StatusError) BlamesData() bool {
	return e.Code == http.StatusBadRequest && e.Find(wrongSetting) == nil || e.Code == http.StatusRequestEntityTooLarge || e.Code == http.StatusUnprocessableEntity
}

// Under has the address name the server itself, if it was given with one of an API's paths.
func (c *Client) Under(paths ...string) *Client {
	for _, path := range paths {
		if root, found := strings.CutSuffix(strings.TrimSuffix(c.base.Path, "/"), "/"+path); found {
			c.base.Path, c.base.RawPath = root, ""
			break
		}
	}
	return c
}

var errPage = errors.New("it answered with a web page, so the address is not that of its API, or a login stands before it")

// Post sends body to a path of an API under the address, or else to the address
// itself, and returns the answer's body.
func (c *Client) Post(ctx context.Context, path string, query url.Values, contentType string, body []byte) ([]byte, error) {
	to := *c.base
	if path != "" {
		to = *to.JoinPath(path)
	}
	if len(query) > 0 {
		to.RawQuery = strings.TrimPrefix(to.RawQuery+"&"+query.Encode(), "&")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", "hopsight")
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status alone says how it went
	if response.StatusCode/100 == 2 {
		// InfluxDB 2 gives its own page for any path that it does not know.
		if path != "" && bytes.HasPrefix(bytes.TrimSpace(answer), []byte("<")) {
			return nil, errPage
		}
		return answer, nil
	}
	text := strings.TrimSpace(string(answer))
	for _, secret := range c.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return nil, &StatusError{Code: response.StatusCode, Body: text, RetryAfter: retryAfter(response.Header.Get("Retry-After")), whole: string(answer)}
}

func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}
