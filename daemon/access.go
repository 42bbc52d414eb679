package daemon

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/ssdbjet/ssdbjet/internal/base/certs"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
)

// checkAccess refuses a port that anyone on the network could use.
func (c Config) checkAccess() error {
	exposed := func(address string) bool {
		host, _, err := net.SplitHostPort(address)
		return err == nil && !c.Insecure && broker.Exposed(host)
	}
	switch {
	case (c.TLSCert == "") != (c.TLSKey == "") || c.TLSCA != "" && c.TLSCert == "":
		return errors.New("TLS needs both --tls-cert and --tls-key")
	case len(c.Passwords) == 0 && c.TLSCA == "" && exposed(c.Listen):
		return fmt.Errorf("--listen %s would let other machines in without a password: give --auth-file or --auth, or accept that with --insecure", c.Listen)
	case c.HTTPPassword == "" && exposed(c.HTTP):
		return fmt.Errorf("--http %s would show the status to other machines without a password: give --http-auth-file or --http-auth, or accept that with --insecure", c.HTTP)
	}
	return nil
}

// secureClients puts TLS on the client port, if it is configured.
func (n *Node) secureClients() error {
	if c := n.config; c.TLSCert != "" {
		config, err := certs.Server(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, CA: c.TLSCA}, n.log)
		if err != nil {
			return err
		}
		n.clients = tls.NewListener(n.clients, config)
	}
	return nil
}

// guardHTTP asks for Config.HTTPPassword. Health checks seldom can give one, so
// without it /healthz still answers, but with its status code alone.
func (n *Node) guardHTTP(next http.Handler) http.Handler {
	if n.config.HTTPPassword == "" {
		return next
	}
	want := sha256.Sum256([]byte(n.config.HTTPPassword))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch got := sha256.Sum256([]byte(password)); {
		case subtle.ConstantTimeCompare(got[:], want[:]) == 1:
			next.ServeHTTP(w, r)
		case r.URL.Path == "/healthz":
			next.ServeHTTP(bodiless{w}, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="ssdbjet"`)
			http.Error(w, "give the password of --http-auth, with any user name", http.StatusUnauthorized)
		}
	})
}

type bodiless struct{ http.ResponseWriter }

func (bodiless) Write(p []byte) (int, error) { return len(p), nil }
