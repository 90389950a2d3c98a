package cli

import (
	"cmp"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

const serverVariable = "HOPSIGHT_SERVER"

func setting[T any](to *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*to, err = parse(text)
		return err
	}
}

func appending[T any](to *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		item, err := parse(text)
		*to = append(*to, item)
		return err
	}
}

// durationFlag adds a flag that takes the config file's durations, which are more than Go's.
func durationFlag(flags *pflag.FlagSet, to *time.Duration, name string, fallback time.Duration, usage string) {
	*to = fallback
	flags.Func(name, usage+" (default "+model.FormatDuration(fallback)+")", setting(to, units.ParseDuration))
}

// serverFlags say which collector to ask.
type serverFlags struct{ server, tokenFile string }

func (f *serverFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "server", "", "ask the collector at `URL` (default $"+serverVariable+", or http://"+api.DefaultAddr+")")
	flags.StringVar(&f.tokenFile, "token-file", "", "read the server's token from `FILE` (default $"+api.TokenVariable+")")
}

func (f *serverFlags) newClient() (*api.Client, error) {
	token, err := api.LoadToken(f.tokenFile)
	if err != nil {
		return nil, err
	}
	return api.NewClient(cmp.Or(f.server, os.Getenv(serverVariable), api.DefaultAddr), token)
}
