package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
)

// The bounds on HTTP clients.
const (
	maxConnections = 512
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	// writeTimeout is for an answer. The event stream sets its own.
	writeTimeout    = 2 * time.Minute
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// web is the HTTP listener.
type web struct {
	listener    net.Listener
	certificate atomic.Pointer[tls.Certificate]
	server      *http.Server
}

// checkExposure refuses an address that other machines could reach, unless
// there is a token.
func checkExposure(address, token string) error {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot serve HTTP on %s: %w", address, err)
	}
	if !addr.IP.IsLoopback() && token == "" {
		return fmt.Errorf("other machines could reach HTTP on %s, so it needs a token: give --token-file or set %s",
			address, api.TokenVariable)
	}
	return nil
}

func listenHTTP(settings config.Serve) (*web, error) {
	w := &web{}
	if err := w.loadCertificate(settings); err != nil {
		return nil, err
	}
	addr, err := net.ResolveTCPAddr("tcp", settings.HTTP)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP on %s: %w", settings.HTTP, err)
	}
	network := "tcp"
	if addr.IP.To4() != nil {
		network = "tcp4" // or Go would take 0.0.0.0 to mean IPv6 too
	}
	if w.listener, err = net.ListenTCP(network, addr); err != nil {
		return nil, fmt.Errorf("cannot serve HTTP on %s: %w", settings.HTTP, errors.Unwrap(err))
	}
	return w, nil
}

// loadCertificate also replaces a certificate in use. After an error the old one stays.
func (w *web) loadCertificate(settings config.Serve) error {
	if settings.TLSCert == "" && settings.TLSKey == "" {
		return nil
	}
	if settings.TLSCert == "" || settings.TLSKey == "" {
		return errors.New("TLS needs both a certificate and its key")
	}
	certificate, err := tls.LoadX509KeyPair(settings.TLSCert, settings.TLSKey)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w", settings.TLSCert, settings.TLSKey, err)
	}
	w.certificate.Store(&certificate)
	return nil
}

func (w *web) hasTLS() bool { return w.certificate.Load() != nil }

func (w *web) isLoopback() bool { return w.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

func (w *web) url() string {
	if w.hasTLS() {
		return "https://" + w.listener.Addr().String()
	}
	return "http://" + w.listener.Addr().String()
}

// serve answers until close, and sends failed the reason if it stops sooner.
func (w *web) serve(handler http.Handler, logger *slog.Logger, failed chan<- error) {
	w.server = &http.Server{
		Handler: handler, ErrorLog: log.New(httpErrors{logger}, "", 0), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return w.certificate.Load(), nil },
		},
	}
	listener := netutil.LimitListener(w.listener, maxConnections)
	go func() {
		var err error
		if w.hasTLS() {
			err = w.server.ServeTLS(listener, "", "")
		} else {
			err = w.server.Serve(listener)
		}
		if !errors.Is(err, http.ErrServerClosed) {
			failed <- fmt.Errorf("the HTTP server stopped: %w", err)
		}
	}()
}

// close gives the requests in progress a moment to end.
func (w *web) close() {
	if w.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if w.server.Shutdown(ctx) != nil {
			_ = w.server.Close()
		}
	}
	_ = w.listener.Close()
}

// httpErrors logs all of net/http's complaints as one warning, since each
// names a different client.
type httpErrors struct{ log *slog.Logger }

func (h httpErrors) Write(line []byte) (int, error) {
	h.log.Warn("an HTTP connection failed", "error", strings.TrimSpace(string(line)))
	return len(line), nil
}
