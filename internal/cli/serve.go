package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/room"
	"github.com/hopsight/hopsight/internal/server"
)

func newServeCommand() *cobra.Command {
	var o server.Options
	var configPath string
	var logJSON bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Collect telemetry, keep history, and answer over HTTP",
		Long: "Serve takes reports in any dialect on UDP, judges the objectives as they arrive, keeps history in a folder,\n" +
			"and answers status, why and the other questions. It needs no config and no root.\n\n" +
			"SIGHUP reloads the config. SIGTERM or Ctrl-C writes what is in memory and stops.",
		Example: `  hopsight serve
  hopsight serve --config hopsight.yaml --data /var/lib/hopsight --listen :32766 --listen :8090
  hopsight serve --http :8470 --token-file token --tls-cert cert.pem --tls-key key.pem
  hopsight serve --role collector --store clickhouse://192.0.2.20:8123/hopsight
  hopsight serve --read reports.pcap --config hopsight.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, name := range []string{"data", "listen", "xdp", "max-memory", "allow", "keep", "max-size", "store"} {
				if len(o.Read) > 0 && cmd.Flags().Changed(name) {
					return fmt.Errorf("--read serves a capture from memory, so it takes no --%s", name)
				}
			}
			if o.Config, err = config.Load(configPath); err != nil {
				return err
			}
			if len(o.Flags.Collectors) > 0 && cmp.Or(o.Flags.Role, o.Config.Serve.Role) != config.ReshufflerRole {
				return errors.New("--collectors goes with --role reshuffler")
			}
			if o.Token, err = api.LoadToken(cmp.Or(o.Flags.TokenFile, o.Config.Serve.TokenFile)); err != nil {
				return err
			}
			o.Page = page.Handler()
			o.Stdin, o.Log = cmd.InOrStdin(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			if logJSON {
				o.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
			}
			return serve(cmd.Context(), o, func() (*config.Config, error) { return config.Load(configPath) })
		},
	}
	flags, to := cmd.Flags(), &o.Flags
	flags.StringVar(&configPath, "config", "", "read objectives, names and settings from the YAML `FILE`")
	flags.StringVar(&to.Data, "data", "", "keep history in `DIR` (default "+server.DefaultData+")")
	flags.Func("listen", "take reports on this UDP `ADDR`; may be repeated (default "+server.DefaultListen+")", appending(&to.Listen, config.ParseListen))
	flags.StringVar(&to.XDP, "xdp", "", "take reports and mirrors from the device `IFACE` with XDP, ahead of the sockets (Linux, root)")
	flags.Func("max-memory", "keep the process within `SIZE` (default 4GB)", setting(&to.MaxMemory, config.ParseMaxMemory))
	flags.Func("allow", "hear only senders in this `NETWORK`; may be repeated", appending(&to.Allow, strict.ParsePrefix))
	flags.Func("http", "serve the API on `ADDR`; any but loopback needs a token (default "+api.DefaultAddr+")", setting(&to.HTTP, config.ParseHTTP))
	flags.StringVar(&to.TokenFile, "token-file", "", "require the token in `FILE` (or set "+api.TokenVariable+")")
	flags.StringVar(&to.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in `FILE`")
	flags.StringVar(&to.TLSKey, "tls-key", "", "the certificate's key `FILE`")
	flags.Func("keep", "remove history older than `DURATION` (default 30d)", setting(&to.Keep, config.ParseKeep))
	flags.Func("max-size", "keep the history within `SIZE` (default 10GB)", setting(&to.MaxSize, config.ParseMaxSize))
	flags.StringVar(&to.Store, "store", "", "keep history in ClickHouse at `URL`: clickhouse://HOST:HTTPPORT[,HOST:HTTPPORT...]/DATABASE")
	flags.Func("role", "be one part of a cluster: the `ROLE` is collector, analyzer or reshuffler", setting(&to.Role, config.ParseRole))
	flags.Func("name", "be known to the analyzer as `NAME` (default: the host name and port)", setting(&to.Name, config.ParseCollectorName))
	flags.Func("collectors", "as a reshuffler, share the reports between these UDP `ADDRS`, with commas between", func(text string) error {
		more, err := config.ParseCollectors(text)
		to.Collectors = append(to.Collectors, more...)
		return err
	})
	flags.StringArrayVar(&o.Read, "read", nil, "serve the capture in `FILE` instead of listening; may be repeated")
	flags.BoolVar(&logJSON, "log-json", false, "write the log as JSON lines")
	return cmd
}

// serve runs until it is stopped, and calls load for a new config on SIGHUP.
func serve(ctx context.Context, o server.Options, load func() (*config.Config, error)) error {
	ctx, restoreSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	// A log reader that goes away must not take the collector with it.
	signal.Ignore(syscall.SIGPIPE)

	server.TuneRuntime()
	if len(o.Read) == 0 {
		room.Hold(ctx, cmp.Or(o.Flags.MaxMemory, o.Config.Serve.MaxMemory, server.DefaultMaxMemory))
	}
	s, err := server.Start(ctx, o)
	if err != nil {
		return err
	}
	for {
		select {
		case <-hangup:
			_ = s.Reload(load) // it logs how that went
		case err := <-s.Failed():
			return errors.Join(err, s.Close())
		case <-ctx.Done():
			restoreSignals() // a second signal ends the process at once
			return s.Close()
		}
	}
}
