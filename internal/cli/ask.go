package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
)

const timeHelp = `A TIME is a time ago (15m, 2h, 1d), a time in UTC (02:14, "2026-01-05 02:14:07"), RFC 3339, or +3.5s into a capture.`

const filterHelp = `A FILTER uses tcpdump's words: host, net, port, portrange, proto, tcp, udp, icmp, node, src, dst, and, or, not and
parentheses. Hosts and nodes may be given by their configured names. A word that is not understood is an error.
` + timeHelp

// asker holds the flags that all the on-call commands share, and asks a
// server or a capture. Both answer from the same code.
type asker struct {
	cmd *cobra.Command
	serverFlags
	configPath string
	read       []string
	asJSON     bool
	// params are the flags that go to the question under their own names.
	params map[string]*string
	filter string
	// from and to are added to the filter.
	from, to string

	answer func(ctx context.Context, path string, params url.Values, result any) error
	warned []string
}

func newAsker(cmd *cobra.Command) *asker {
	a := &asker{cmd: cmd, params: map[string]*string{}}
	flags := cmd.Flags()
	flags.SortFlags = false
	a.add(flags)
	flags.StringArrayVar(&a.read, "read", nil, "ask a capture `FILE`, or a folder of IntSight logs, instead; repeat to merge captures")
	flags.StringVar(&a.configPath, "config", "", "with --read: take objectives and names from the YAML `FILE`")
	flags.BoolVar(&a.asJSON, "json", false, "print JSON, as the API gives it")
	return a
}

// param adds a flag that is passed on as the parameter of the same name.
func (a *asker) param(name, fallback, usage string) {
	a.params[name] = a.cmd.Flags().String(name, fallback, usage)
}

func (a *asker) rangeFlags(fallback string) {
	a.param("since", "", "start at `TIME` (default "+fallback+")")
	a.param("until", "", "end at `TIME` (default now, or the end of a capture)")
}

const recentOrAll = "15m, or all of a capture"

func (a *asker) listFlags(limit int) {
	a.cmd.Flags().StringVar(&a.from, "from", "", "only traffic sent by this `HOST`: an address, a network or a name")
	a.cmd.Flags().StringVar(&a.to, "to", "", "only traffic sent to this `HOST`")
	a.param("node", "", "only traffic that left this `NODE`")
	a.param("port", "", "with --node: only by this egress `PORT`")
	a.param("limit", strconv.Itoa(limit), fmt.Sprintf("list at most `N`, up to %d", query.MaxLimit))
}

// connect takes the filter from the arguments, and opens the server or the capture.
func (a *asker) connect(words []string) error {
	a.filter = strings.TrimSpace(strings.Join(words, " "))
	// "and" groups from the left, so it applies to the whole of the filter before it.
	for _, end := range [][2]string{{"src", a.from}, {"dst", a.to}} {
		if end[1] != "" {
			a.filter = strings.TrimPrefix(fmt.Sprintf("%s and %s host %q", a.filter, end[0], end[1]), " and ")
		}
	}
	if len(a.read) == 0 {
		return a.dial()
	}
	if a.server != "" {
		return errors.New("give --server or --read, not both")
	}
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return err
	}
	// A typo should not cost the reading of a large capture. Logs bring names of their own.
	if _, err := filter.Parse(a.filter, cfg); err != nil && !slices.ContainsFunc(a.read, intsight.IsLogs) {
		return err
	}
	service, _, err := offline.Load(a.cmd.Context(), a.read, pipeline.Options{Config: cfg, Stdin: a.cmd.InOrStdin(), Warn: a.warn})
	a.answer = func(ctx context.Context, path string, params url.Values, result any) error {
		answer, err := service.Ask(ctx, path, params)
		if err != nil {
			return err
		}
		// By way of JSON, so that a capture's answer is just what a server's would be.
		data, err := json.Marshal(answer)
		return cmp.Or(err, json.Unmarshal(data, result))
	}
	return err
}

func (a *asker) dial() error {
	if a.configPath != "" {
		return errors.New("--config goes with --read: a server uses its own configuration")
	}
	client, err := a.newClient()
	if err == nil {
		a.answer = client.Ask
	}
	return err
}

func (a *asker) warn(text string) {
	if !slices.Contains(a.warned, text) {
		a.warned = append(a.warned, text)
		warn(a.cmd, text)
	}
}

// values returns the parameters that the flags give, with more as names and values in turn.
func (a *asker) values(more ...string) url.Values {
	params := url.Values{}
	set := func(name, value string) {
		if value != "" {
			params.Set(name, value)
		}
	}
	set("filter", a.filter)
	for name, value := range a.params {
		set(name, *value)
	}
	for i := 0; i < len(more); i += 2 {
		set(more[i], more[i+1])
	}
	return params
}

// Ask asks one question, passes on its warnings, and words its errors for the command line.
func (a *asker) Ask(ctx context.Context, path string, params url.Values, result any) error {
	err := a.answer(ctx, path, params, result)
	param := ""
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		param = problem.Param
	} else if mistake, ok := errors.AsType[*query.ParamError](err); ok {
		param = mistake.Param
	}
	switch {
	case errors.Is(err, api.ErrUnreachable):
		return fmt.Errorf("%w; start hopsight serve, or give --server URL or --read FILE", err)
	case errors.Is(err, api.ErrUnauthorized):
		return fmt.Errorf("%w; give it with --token-file or $%s", err, api.TokenVariable)
	case strings.HasPrefix(param, "before_"): // both ends of diff's one flag
		return errors.New("--before" + strings.TrimPrefix(err.Error(), param))
	case a.params[param] != nil:
		return fmt.Errorf("--%w", err)
	case err != nil:
		return err
	}
	if scoped, ok := result.(interface{ Lacks() []string }); ok {
		for _, text := range scoped.Lacks() {
			a.warn(text)
		}
	}
	return nil
}

// askAndShow connects, asks with the flags and more, and prints JSON or calls show.
func askAndShow[T any](a *asker, words []string, path string, show func(*T), more ...string) error {
	if err := a.connect(words); err != nil {
		return err
	}
	var result T
	if err := a.Ask(a.cmd.Context(), path, a.values(more...), &result); err != nil {
		return err
	}
	if a.asJSON {
		return writeJSON(a.cmd, &result)
	}
	show(&result)
	return nil
}

// again returns the flags that reach the same data, for a suggested command.
func (a *asker) again() string {
	var text string
	add := func(flag, value string) {
		if value != "" {
			text += " --" + flag + " " + shellWord(value)
		}
	}
	for _, file := range a.read {
		add("read", file)
	}
	add("config", a.configPath)
	add("server", a.server)
	add("token-file", a.tokenFile)
	return text
}
