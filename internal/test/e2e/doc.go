// Package e2e tests ssdbjet as its users run it: real processes of the built
// command, real JetStream servers, and sockets on loopback.
package e2e
