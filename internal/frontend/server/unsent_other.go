//go:build !linux

package server

import "net"

// unsent returns 0, so a client's progress shows only when a write returns.
func unsent(net.Conn) int64 { return 0 }
