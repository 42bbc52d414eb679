// Package daemon runs one ssdbjet node inside a program: its store, its client port, its role
// towards a feed, and an embedded broker if it needs one.
//
// Call Start with a Config, and Close the Node that it returns.
//
// # Reading the code
//
// Start reading at start.go, which builds the parts of a node and connects them. Node itself
// only passes calls on to those parts.
//
// The state machine in internal/replication/role decides which role the node has, and
// role_driver.go performs its actions. Each role has a runner, in master.go, replica.go,
// sidecar.go, failover.go and await_store.go. The running role publishes a roleView, and that
// is all that the rest of the node knows of it: clients.go admits commands by the view,
// status.go reports on it, and verify.go compares the store with the upstreams that it lists.
package daemon
