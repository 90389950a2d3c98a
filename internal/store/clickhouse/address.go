package clickhouse

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// PasswordVariable holds the password, which then stays out of the process list.
const PasswordVariable = "HOPSIGHT_STORE_PASSWORD"

const addressForm = "clickhouse://[USER[:PASSWORD]@]HOST:HTTPPORT[,HOST:HTTPPORT...]/DATABASE"

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// address is a store's URL, taken apart.
type address struct {
	hosts          []string
	database       string
	user, password string
	tls            *tls.Config
}

// parseAddress never quotes the whole URL in an error, as it may hold a password.
func parseAddress(text string) (*address, error) {
	a, port := &address{}, "8123"
	scheme, rest, _ := strings.Cut(text, "://")
	switch scheme {
	case "clickhouse":
	case "clickhouses":
		a.tls, port = &tls.Config{MinVersion: tls.VersionTLS12}, "8443"
	default:
		return nil, errors.New("it must read " + addressForm + ", or begin with clickhouses:// for TLS")
	}
	rest, options, _ := strings.Cut(rest, "?")
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		var errUser, errPassword error
		a.user, errUser = url.PathUnescape(user)
		a.password, errPassword = url.PathUnescape(password)
		if errUser != nil || errPassword != nil {
			return nil, errors.New("a % in the user or the password must be written %25")
		}
		rest = rest[at+1:]
	} else if strings.Contains(options, "@") {
		return nil, errors.New("a ? in the password must be written %3F, and an @ in an option %40")
	}
	hosts, database, _ := strings.Cut(rest, "/")
	if a.database = cmp.Or(strings.TrimSuffix(database, "/"), "hopsight"); !identifier.MatchString(a.database) {
		return nil, fmt.Errorf("the database %q must be named with letters, digits and underscores", a.database)
	}
	for host := range strings.SplitSeq(hosts, ",") {
		name, number, err := net.SplitHostPort(host)
		if err != nil {
			name, number = strings.Trim(host, "[]"), port
		}
		if n, err := strconv.ParseUint(number, 10, 16); err != nil || n == 0 || name == "" {
			return nil, fmt.Errorf("%q is not a host with a port", host)
		}
		if host = net.JoinHostPort(name, number); slices.Contains(a.hosts, host) {
			return nil, fmt.Errorf("%s is listed twice, so its rows would count twice", host)
		}
		a.hosts = append(a.hosts, host)
	}
	a.password = cmp.Or(a.password, os.Getenv(PasswordVariable))
	return a, a.readOptions(options)
}

func (a *address) readOptions(text string) error {
	options, err := url.ParseQuery(text)
	if err != nil {
		return err
	}
	for key := range options {
		switch key {
		case "password_file":
		case "ca", "cert", "key":
			if a.tls == nil {
				return fmt.Errorf("%s is for TLS, so the URL must begin with clickhouses://", key)
			}
		default:
			return fmt.Errorf("%q is not an option: there are password_file, ca, cert and key", key)
		}
	}
	if path := options.Get("password_file"); path != "" {
		password, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		a.password = strings.TrimRight(string(password), "\r\n")
	}
	if path := options.Get("ca"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if a.tls.RootCAs = x509.NewCertPool(); !a.tls.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	if options.Has("cert") || options.Has("key") {
		pair, err := tls.LoadX509KeyPair(options.Get("cert"), options.Get("key"))
		if err != nil {
			return fmt.Errorf("the client's cert and key: %w", err)
		}
		a.tls.Certificates = []tls.Certificate{pair}
	}
	return nil
}
