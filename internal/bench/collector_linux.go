package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/query"
)

// Objective puts every flow under a percentile, the costliest case.
const Objective = "slos: [{name: all, latency: {p99: 1ms}}]"

const asHopsight = "HOPSIGHT_BENCH_CHILD"

// BecomeChild runs hopsight and exits, if this process was started by Command.
func BecomeChild() {
	if os.Getenv(asHopsight) == "" {
		return
	}
	finish := profile()
	code := cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	finish()
	os.Exit(code)
}

// Command is hopsight with some arguments. It is this program again, so that
// what is measured is what was just built.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), asHopsight+"=1", "HOPSIGHT_TOKEN=")
	return cmd
}

// CPU returns the user and system time of a process that has ended.
func CPU(cmd *exec.Cmd) time.Duration {
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// Collector is a running `hopsight serve`.
type Collector struct {
	*exec.Cmd
	UDP, URL string
	client   *http.Client
}

// Serve starts a collector in a namespace, or in this one if that is nil. The
// arguments must include --listen. Its log is read only until it serves.
func Serve(ctx context.Context, in *namespace.Namespace, args ...string) (*Collector, error) {
	c := &Collector{Cmd: Command(ctx, append([]string{"serve", "--log-json", "--http", "127.0.0.1:0"}, args...)...), client: Client(in)}
	log, err := c.StderrPipe()
	if err = errors.Join(err, in.Start(c.Cmd)); err != nil {
		return nil, err
	}
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line struct{ UDP, URL string }
		_ = json.Unmarshal(lines.Bytes(), &line)
		if said = append(said, lines.Text()); line.UDP != "" {
			c.UDP = line.UDP
		}
		if c.URL = line.URL; c.URL != "" {
			return c, nil
		}
	}
	return nil, errors.Join(c.Wait(), fmt.Errorf("serve said: %s", strings.Join(said, "\n")))
}

// Client makes its connections in a namespace.
func Client(in *namespace.Namespace) *http.Client {
	return &http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{DialContext: func(_ context.Context, network, address string) (c net.Conn, err error) {
		err = in.Do(func() (err error) { c, err = net.Dial(network, address); return err })
		return c, err
	}}}
}

func get(client *http.Client, url string) ([]byte, error) {
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

// Ask puts a question to the API.
func (c *Collector) Ask(path string, answer any) error {
	body, err := get(c.client, c.URL+"/api/v1/"+path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

// Doctor returns the collector's account of itself.
func (c *Collector) Doctor() (*query.Doctor, error) {
	d := &query.Doctor{}
	return d, c.Ask("doctor", d)
}

// Metrics returns each Prometheus metric at a URL, summed over its labels.
func Metrics(client *http.Client, url string) (map[string]float64, error) {
	body, err := get(client, url+"/metrics")
	sums := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if end := strings.IndexAny(line, "{ "); end > 0 && line[0] != '#' {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sums[line[:end]] += value
		}
	}
	return sums, err
}

// Stop ends the collector as an operator would.
func (c *Collector) Stop() error {
	c.client.CloseIdleConnections()
	return errors.Join(c.Process.Signal(syscall.SIGTERM), c.Wait())
}

// NewSender returns a sender in a namespace, or in this one if that is nil.
func NewSender(in *namespace.Namespace, to string, perSecond int) (*Sender, error) {
	s := &Sender{}
	s.PerSecond.Store(int64(perSecond))
	return s, in.Do(func() error {
		addr, err := net.ResolveUDPAddr("udp", to)
		if err == nil {
			s.Conn, err = net.DialUDP("udp", nil, addr)
		}
		return err
	})
}
