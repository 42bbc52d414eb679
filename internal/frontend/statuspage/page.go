// Package statuspage is the status page. It draws what GET status gives, and loads
// nothing from elsewhere.
package statuspage

import (
	"embed"
	"net/http"
)

//go:embed index.html page.css page.js
var files embed.FS

// Handler serves the page at /, and its style and script beside it.
func Handler() http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		server.ServeHTTP(w, r)
	})
}
