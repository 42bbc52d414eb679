// Package certs makes the TLS settings of the client port from PEM files.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// Files are one end's certificate and key, and the authority that must have
// signed the other end's certificate.
type Files struct{ Cert, Key, CA string }

// reloadInterval is how long a server goes without looking for a renewed certificate.
const reloadInterval = time.Second

// Server returns a listener's settings. With a CA, clients need a certificate.
func Server(f Files, log *slog.Logger) (*tls.Config, error) {
	pair, err := f.loadKeyPair()
	if err != nil {
		return nil, err
	}
	certificate := &reloadingCertificate{files: f, log: log, pair: pair, loaded: time.Now()}
	config := &tls.Config{GetCertificate: certificate.get}
	if f.CA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	config.ClientCAs, err = f.loadAuthority()
	return config, err
}

// reloadingCertificate reads its files again from time to time, so that a renewed
// certificate is used without a restart.
type reloadingCertificate struct {
	files Files
	log   *slog.Logger

	mu     sync.Mutex
	pair   *tls.Certificate
	loaded time.Time
}

func (c *reloadingCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) < reloadInterval {
		return c.pair, nil
	}
	c.loaded = time.Now()
	renewed, err := c.files.loadKeyPair()
	if err != nil {
		c.log.Warn("the old certificate stays in use", "error", err)
		return c.pair, nil
	}
	c.pair = renewed
	return c.pair, nil
}

// Client returns a client's settings. Without a CA it trusts the system's.
func Client(f Files) (config *tls.Config, err error) {
	config = &tls.Config{}
	if f.Cert != "" || f.Key != "" {
		pair, err := f.loadKeyPair()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{*pair}
	}
	config.RootCAs, err = f.loadAuthority()
	return config, err
}

func (f Files) loadKeyPair() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("%w: --tls-cert and --tls-key name a certificate and its key, as PEM files", err)
	}
	return &pair, nil
}

func (f Files) loadAuthority() (*x509.CertPool, error) {
	if f.CA == "" {
		return nil, nil
	}
	text, err := os.ReadFile(f.CA)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no certificate in PEM form", f.CA)
	}
	return pool, nil
}
