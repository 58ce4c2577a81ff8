// Package loopback tells this machine from all others, without asking DNS.
package loopback

import (
	"net"
	"strings"
)

// Is reports whether a host, with a port or without, is this machine by its name alone.
func Is(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
