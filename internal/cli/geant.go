package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/geant"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/server"
)

// geantFlags are int-collector's settings. A zero field was not given.
type geantFlags struct {
	intPort, influxPort   uint16
	host, database, clear string
	period, eventPeriod   time.Duration
	logLevel, pointsLevel slog.Level
	configPath            string
	// unused names what was given and has no effect.
	unused []string
}

// geantVariables are those of int-collector's container, by the flag that each stands for.
var geantVariables = map[string]string{
	"int_port": "INT_PORT", "host": "INFLUX_ADDRESS", "influx_port": "INFLUX_PORT", "database": "DATABASE_NAME",
	"period": "PERIOD", "event_period": "EVENT_PERIOD", "thresholds_size": "THRESHOLDS_SIZE",
	"log_level": "LOG_LEVEL", "log_raports_lvl": "LOG_RAPORTS_LEVEL", "clear": "CLEAR",
}

func newGeantCommand() *cobra.Command {
	var g geantFlags
	o := server.Options{UDPOnly: true}
	cmd := &cobra.Command{
		Use:   "geant [INTERFACE...]",
		Short: "Serve in place of GÉANT's int-collector, for its Grafana dashboard",
		Long: "Geant is serve with the flags, container variables and InfluxDB schema of GÉANT's int-collector. It takes reports\n" +
			"on a UDP socket, so it needs no root and no interface. A login for InfluxDB goes in the config's influxdb section.",
		Example: `  hopsight geant
  hopsight geant eth0 -i 8090 -H 192.0.2.7 -INFP 8086 -D int_telemetry_db
  INFLUX_ADDRESS=192.0.2.7 hopsight geant --config hopsight.yaml`,
		DisableFlagParsing: true, // theirs are spelt in ways that cobra would misread
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := g.parse(cmd, args); err != nil {
				return err
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if o.Config, err = g.load(); err != nil {
				return err
			}
			if o.Token, err = api.LoadToken(o.Config.Serve.TokenFile); err != nil {
				return err
			}
			o.Page, o.Log = page.Handler(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: g.logLevel}))
			o.ClearInfluxDB = slices.Contains([]string{"y", "Y", "yes", "YES"}, g.clear)
			if g.pointsLevel <= slog.LevelDebug {
				o.EchoPoints = cmd.OutOrStdout()
			}
			if len(g.unused) > 0 {
				o.Log.Info("these have no effect: reports come by a UDP socket, and each one is written", "settings", g.unused)
			}
			return serve(cmd.Context(), o, g.load)
		},
	}
	g.define(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.Flags.Data, "data", "", "keep history in `DIR` (default "+server.DefaultData+")")
	flags.Func("listen", "take reports on this UDP `ADDR`, in place of --int_port; may be repeated", appending(&o.Flags.Listen, config.ParseListen))
	flags.Func("http", "serve the page and the API on `ADDR` (default "+api.DefaultAddr+")", setting(&o.Flags.HTTP, config.ParseHTTP))
	return cmd
}

func (g *geantFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	unused := func(name string) func(string) error {
		return func(string) error {
			g.unused = append(g.unused, name)
			return nil
		}
	}
	flags.FuncP("int_port", "i", "take reports on this UDP `PORT` (default 8090)", setting(&g.intPort, parsePort))
	flags.StringVarP(&g.host, "host", "H", "", "InfluxDB's `HOST`, HOST:PORT or URL (default localhost)")
	flags.Func("influx_port", "InfluxDB's `PORT`; also -INFP (default 8086)", setting(&g.influxPort, parsePort))
	flags.StringVarP(&g.database, "database", "D", "", "write to the database `NAME`, making it if needed (default "+geant.Database+")")
	flags.FuncP("event_period", "P", "write every so many `SECONDS`; 0 leaves it to --period", setting(&g.eventPeriod, parseSeconds))
	flags.FuncP("period", "p", "write every so many `SECONDS` (default 1)", setting(&g.period, parseSeconds))
	flags.FuncP("log_level", "l", "log from this `LEVEL` up: 10, 20, 30 or 40 (default 20)", setting(&g.logLevel, parsePythonLevel))
	flags.Func("log_raports_lvl", "a `LEVEL` of 10 prints each point; also -l_rap", setting(&g.pointsLevel, parsePythonLevel))
	flags.StringVar(&g.clear, "clear", "n", "a `VALUE` of y or yes first drops this database, and no other")
	flags.FuncP("thresholds_size", "T", "`NUMBERS` that have no effect: every report is written", unused("--thresholds_size"))
	flags.BoolFuncP("int_time", "t", "has no effect", unused("--int_time"))
	flags.FuncP("debug_mode", "d", "a `NUMBER` that has no effect: see --log_raports_lvl", unused("--debug_mode"))
	flags.StringVar(&g.configPath, "config", "", "read objectives, names and settings from the YAML `FILE`")
	for name, variable := range geantVariables {
		flags.Lookup(name).Usage += " [$" + variable + "]"
	}
}

// parse reads the flags, and the variables of those that were not given.
func (g *geantFlags) parse(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if err := flags.Parse(respell(args)); err != nil {
		return err
	}
	for name, variable := range geantVariables {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flags.Changed(name) {
			if err := flags.Lookup(name).Value.Set(value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	if g.unused = append(g.unused, flags.Args()...); os.Getenv("IFACE") != "" {
		g.unused = append(g.unused, "IFACE")
	}
	return nil
}

// respell turns long flags with one dash, and -T's several values, into the usual form.
func respell(args []string) (out []string) {
	long := map[string]string{"-INFP": "--influx_port", "-l_rap": "--log_raports_lvl"}
	for i := 0; i < len(args); i++ {
		switch name, _, _ := strings.Cut(args[i], "="); {
		case long[name] != "":
			out = append(out, long[name]+args[i][len(name):])
		case args[i] == "-T" || args[i] == "--thresholds_size":
			first := i + 1
			for i+1 < len(args) && strings.Trim(args[i+1], "0123456789 ") == "" {
				i++
			}
			out = append(out, "--thresholds_size="+strings.Join(args[first:i+1], " "))
		default:
			out = append(out, args[i])
		}
	}
	return out
}

// load reads the config, and lays the flags over it.
func (g *geantFlags) load() (*config.Config, error) {
	cfg, err := config.Load(g.configPath)
	if err != nil {
		return nil, err
	}
	db := cmp.Or(cfg.InfluxDB, &config.InfluxDB{})
	if g.host != "" || g.influxPort != 0 || cfg.InfluxDB == nil {
		if db.URL, err = g.influxURL(db.URL); err != nil {
			return nil, fmt.Errorf("--host %w", err)
		}
		db.URLFile, db.URLEnv = "", ""
	}
	if db.Bucket == "" {
		db.Database = cmp.Or(g.database, db.Database, geant.Database)
	} else if g.database != "" {
		return nil, errors.New("the config names a bucket, so give no database")
	}
	db.GEANT, db.FlushEvery, cfg.InfluxDB = true, cmp.Or(g.eventPeriod, g.period, db.FlushEvery), db
	if g.intPort != 0 || len(cfg.Serve.Listen) == 0 {
		cfg.Serve.Listen = []string{fmt.Sprintf(":%d", cmp.Or(g.intPort, geant.Port))}
	}
	return cfg, nil
}

// influxURL changes an address by the flags. It stays HTTPS if it was.
func (g *geantFlags) influxURL(configured string) (string, error) {
	base, host := cmp.Or(configured, "http://localhost:8086"), g.host
	if strings.Contains(host, "://") {
		base, host = host, ""
	}
	if _, err := config.ParseURL(base); err != nil {
		return "", err
	}
	u, _ := url.Parse(base) // checked above
	port := u.Port()
	if g.influxPort != 0 {
		port = strconv.Itoa(int(g.influxPort))
	}
	if name, given, err := net.SplitHostPort(host); err == nil {
		host, port = name, given
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(cmp.Or(strings.Trim(host, "[]"), u.Hostname()), port), ":")
	return config.ParseURL(u.String())
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

func parseSeconds(text string) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds >= 0 && seconds <= 3600) {
		return 0, fmt.Errorf("%q is not a number of seconds from 0 to 3600", text)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// parsePythonLevel reads 10 as debug, 20 as info and so on, or a level's name.
func parsePythonLevel(text string) (level slog.Level, err error) {
	if n, err := strconv.ParseUint(text, 10, 8); err == nil {
		return slog.Level((int(n) - 20) * 4 / 10), nil
	}
	if level.UnmarshalText([]byte(strings.TrimSuffix(strings.ToLower(text), "ing"))) != nil {
		return 0, fmt.Errorf("%q is not a log level, such as 10, 20, 30 or 40", text)
	}
	return level, nil
}
