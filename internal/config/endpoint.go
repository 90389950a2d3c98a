package config

import (
	"errors"
	"net/url"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// Endpoint is an HTTP server that hopsight writes to. It says where secrets
// are kept, and holds none.
type Endpoint struct {
	// One of the three gives the address. A webhook's is often a secret itself.
	URL     string `yaml:"url,omitempty"`
	URLFile string `yaml:"url_file,omitempty"`
	URLEnv  string `yaml:"url_env,omitempty"`

	Username     string `yaml:"username,omitempty"`
	PasswordFile string `yaml:"password_file,omitempty"`
	PasswordEnv  string `yaml:"password_env,omitempty"`
	TokenFile    string `yaml:"token_file,omitempty"`
	TokenEnv     string `yaml:"token_env,omitempty"`
	// CAFile holds the certificates to trust in place of the system's.
	CAFile string `yaml:"ca_file,omitempty"`
}

// readWith reads an endpoint whose mapping may have more keys.
func (e *Endpoint) readWith(v strict.Value, fields strict.Fields) error {
	fields["url"] = strict.Parsed(&e.URL, ParseURL)
	for key, to := range map[string]*string{
		"url_file": &e.URLFile, "url_env": &e.URLEnv, "username": &e.Username, "password_file": &e.PasswordFile,
		"password_env": &e.PasswordEnv, "token_file": &e.TokenFile, "token_env": &e.TokenEnv, "ca_file": &e.CAFile,
	} {
		fields[key] = strict.Text(to)
	}
	if !v.IsMap() && !v.IsEmpty() {
		return v.Errorf("expected keys and values, such as {url: ...}") // the value is not quoted, as it may be a secret
	}
	if err := v.Map(fields); err != nil {
		return err
	}
	switch passwords := countGiven(e.PasswordFile, e.PasswordEnv); {
	case countGiven(e.URL, e.URLFile, e.URLEnv) != 1:
		return v.Errorf("give one of url, url_file and url_env")
	case passwords+countGiven(e.TokenFile, e.TokenEnv) > 1:
		return v.Errorf("give only one of password_file, password_env, token_file and token_env")
	case passwords != countGiven(e.Username):
		return v.Errorf("username goes with password_file or password_env: give both or neither")
	}
	return nil
}

func countGiven(texts ...string) (n int) {
	for _, text := range texts {
		if text != "" {
			n++
		}
	}
	return n
}

// ParseURL checks an HTTP address. Its errors do not quote it.
func ParseURL(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return "", errors.New("is not an address such as http://192.0.2.7:8086 or https://example.net/hook")
	case u.User != nil:
		return "", errors.New("must not hold a login: give username with password_file or password_env")
	}
	return text, nil
}
