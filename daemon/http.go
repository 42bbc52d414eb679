package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/frontend/statuspage"
)

func (n *Node) serveHTTP(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", n.getStatus)
	mux.HandleFunc("GET /healthz", n.getHealth)
	mux.Handle("GET /metrics", n.metricsHandler())
	mux.Handle("GET /", statuspage.Handler())
	limit := &httpLimit{most: openfiles.HTTP(openfiles.Limit())}
	web := &http.Server{
		ConnState: limit.track,
		Handler:   n.guardHTTP(mux), ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })() // Serve returns what matters
	if err := web.Serve(n.web); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve --http: %w", err)
	}
	return nil
}

func (n *Node) getStatus(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(n.Status()) // the client has gone
}

// getHealth answers 200 if the node is healthy and, with ?role=, has that role.
func (n *Node) getHealth(w http.ResponseWriter, r *http.Request) {
	s := n.Status()
	switch want := Role(r.URL.Query().Get("role")); {
	case want != "" && want != RoleMaster && want != RoleReplica && want != RoleSidecar:
		http.Error(w, "role is master, replica or sidecar", http.StatusBadRequest)
	case want != "" && want != s.Role:
		http.Error(w, "this node is a "+string(s.Role), http.StatusServiceUnavailable)
	case !s.Healthy:
		http.Error(w, s.Reason, http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
