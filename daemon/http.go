package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/frontend/statuspage"
)

// httpServer serves the port of --http: the status as JSON and as a page, a health check, and
// metrics. Nothing on this port changes the node.
type httpServer struct {
	listener net.Listener
	// password is Config.HTTPPassword.
	password string
	status   *statusReporter
	metrics  metricsCollector
	log      *slog.Logger
}

// serve answers requests until ctx ends.
func (s *httpServer) serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", s.getStatus)
	mux.HandleFunc("GET /healthz", s.getHealth)
	mux.Handle("GET /metrics", s.metrics.handler())
	mux.Handle("GET /", statuspage.Handler())

	limiter := &connLimiter{limit: openfiles.HTTP(openfiles.Limit())}
	server := &http.Server{
		Handler:        s.requirePassword(mux),
		ConnState:      limiter.track,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	stopWatching := context.AfterFunc(ctx, func() {
		_ = server.Close() // Serve returns the error that matters.
	})
	defer stopWatching()

	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve --http: %w", err)
	}
	return nil
}

func (s *httpServer) getStatus(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.status.current()) // It fails only if the client has gone.
}

// getHealth answers 200 if the node is healthy and has the role in ?role=, if that is given.
func (s *httpServer) getHealth(w http.ResponseWriter, r *http.Request) {
	status := s.status.current()
	want := Role(r.URL.Query().Get("role"))
	switch {
	case want != "" && want != RoleMaster && want != RoleReplica && want != RoleSidecar:
		http.Error(w, "role is master, replica or sidecar", http.StatusBadRequest)
	case want != "" && want != status.Role:
		http.Error(w, "this node is a "+string(status.Role), http.StatusServiceUnavailable)
	case !status.Healthy:
		http.Error(w, status.Reason, http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

// requirePassword asks for the password, if there is one. Health checks can seldom give a
// password, so /healthz answers without it, but then only with its status code.
func (s *httpServer) requirePassword(next http.Handler) http.Handler {
	if s.password == "" {
		return next
	}

	// Hashes are compared, so that the time of the comparison does not reveal the length.
	want := sha256.Sum256([]byte(s.password))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		got := sha256.Sum256([]byte(password))
		switch {
		case subtle.ConstantTimeCompare(got[:], want[:]) == 1:
			next.ServeHTTP(w, r)
		case r.URL.Path == "/healthz":
			next.ServeHTTP(discardBody{w}, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="ssdbjet"`)
			http.Error(w, "give the password of --http-auth, with any user name", http.StatusUnauthorized)
		}
	})
}

// discardBody is a response that keeps its status code and headers, but has no body.
type discardBody struct{ http.ResponseWriter }

func (discardBody) Write(p []byte) (int, error) { return len(p), nil }
