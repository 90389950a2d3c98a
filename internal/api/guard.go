package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// TokenVariable is the environment variable that may hold the token.
const TokenVariable = "HOPSIGHT_TOKEN" //nolint:gosec // a name, not a secret

const (
	cookieName  = "hopsight_session"
	sessionLife = 7 * 24 * time.Hour
	maxToken    = 1024
)

// LoadToken reads the token from a file or, if path is empty, from
// [TokenVariable]. It returns "" if neither is given.
func LoadToken(path string) (string, error) {
	text, from := os.Getenv(TokenVariable), TokenVariable
	if path != "" {
		data, err := os.ReadFile(path) //nolint:gosec // the operator names the file
		if err != nil {
			return "", fmt.Errorf("reading the token: %w", err)
		}
		text, from = string(data), path
	}
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case token == "" && path != "":
		return "", fmt.Errorf("%s: the token file is empty", path)
	case len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%s: a token is one line of at most %d ASCII characters", from, maxToken)
	}
	return token, nil
}

// Session says whether the client may ask.
type Session struct {
	// True if the server has a token.
	Required bool `json:"required"`
	// True if questions will be answered.
	SignedIn bool `json:"signed_in"`
}

// SignIn is the body of a request for a session cookie.
type SignIn struct {
	Token string `json:"token"`
}

// guard decides who is answered.
type guard struct {
	required bool
	// Comparing hashes takes the same time whatever the lengths.
	key   [sha256.Size]byte
	hosts []string
}

func newGuard(token string, hosts []string) *guard {
	g := &guard{required: token != "", key: sha256.Sum256([]byte(token))}
	for _, host := range hosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	return g
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[]")), ".")
}

// allowsHost keeps out a page whose own name has been pointed at this server.
// Such a page cannot have the token, so a token makes the check optional.
func (g *guard) allowsHost(host string) bool {
	name := hostName(host)
	_, err := netip.ParseAddr(name)
	return err == nil || name == "localhost" || slices.Contains(g.hosts, name) || g.required && len(g.hosts) == 0
}

func (g *guard) isToken(text string) bool {
	sum := sha256.Sum256([]byte(text))
	return hmac.Equal(sum[:], g.key[:])
}

// ticket is a cookie's value: when it expires, signed with the token. It does
// not give the token away, outlives a restart, and dies with a change of token.
func (g *guard) ticket(expires int64) string {
	text := strconv.FormatInt(expires, 10)
	mac := hmac.New(sha256.New, g.key[:])
	mac.Write([]byte(text))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (g *guard) admits(r *http.Request) bool {
	if !g.required {
		return true
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return g.isToken(strings.TrimSpace(token))
	}
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return false
	}
	text, _, _ := strings.Cut(cookie.Value, ".")
	expires, err := strconv.ParseInt(text, 10, 64)
	return err == nil && time.Now().Unix() < expires && hmac.Equal([]byte(cookie.Value), []byte(g.ticket(expires)))
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.admits(r) {
			refuse(w, "the token is missing or wrong")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, message string) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="hopsight"`)
	writeProblem(w, http.StatusUnauthorized, message)
}

func (g *guard) session(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusOK, Session{Required: g.required, SignedIn: g.admits(r)})
}

func (g *guard) signIn(w http.ResponseWriter, r *http.Request) {
	var body SignIn
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8*maxToken)).Decode(&body); err != nil {
		writeProblem(w, http.StatusBadRequest, `the body must be JSON such as {"token": "..."}`)
		return
	}
	if g.required {
		if !g.isToken(strings.TrimSpace(body.Token)) {
			refuse(w, "that is not this server's token")
			return
		}
		setCookie(w, r, g.ticket(time.Now().Add(sessionLife).Unix()), int(sessionLife.Seconds()))
	}
	writeJSON(w, http.StatusOK, Session{Required: g.required, SignedIn: true})
}

func (g *guard) signOut(w http.ResponseWriter, r *http.Request) {
	setCookie(w, r, "", -1)
	writeJSON(w, http.StatusOK, Session{Required: g.required, SignedIn: !g.required})
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	//nolint:gosec // a browser would not send a Secure cookie to a server without TLS
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"})
}
