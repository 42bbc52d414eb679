// Package statuspage serves the status page of the HTTP port. The page is three
// embedded files. Its script, page.js, polls the /status route and draws the result.
package statuspage

import (
	"embed"
	"net/http"
)

//go:embed index.html page.css page.js
var files embed.FS

// contentSecurityPolicy lets the page load nothing from any other origin, and keeps
// other sites from showing it in a frame.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; " +
	"connect-src 'self'; img-src data:; frame-ancestors 'none'"

// Handler serves the page at /, and its style sheet and script beside it.
func Handler() http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		server.ServeHTTP(w, r)
	})
}
