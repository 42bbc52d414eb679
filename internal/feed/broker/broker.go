// Package broker runs a NATS server with JetStream inside the process, so that a node
// needs no separate broker.
//
// Start with Start. options.go builds the server's options from the flags and the
// operator's configuration file. exposure.go and anonymous.go refuse options that
// would let other machines in without a password, and login.go lets the process
// itself in. restart.go restarts the server after a disk fault.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	startTimeout      = time.Minute
	startPollInterval = 25 * time.Millisecond
)

// Broker is a running NATS server. After a disk fault it restarts by itself.
type Broker struct {
	// options are never given to a server, which would change them. Each start
	// takes a copy.
	options *server.Options
	log     *slog.Logger
	// login holds the credentials of this process's own connections.
	login   []nats.Option
	addr    string
	current atomic.Pointer[instance]

	// These control the goroutine that restarts the server.
	stopMonitor context.CancelFunc
	monitor     sync.WaitGroup
}

// instance is one run of the server, from a start to its shutdown.
type instance struct {
	*server.Server
	log *serverLogger
}

func (s *instance) close() {
	s.Shutdown()
	s.WaitForShutdown()
}

// Start starts a broker, and returns once it accepts connections.
func Start(options Options) (*Broker, error) {
	serverOptions, err := options.serverOptions()
	if err != nil {
		return nil, err
	}
	logins := addOwnLogins(serverOptions)

	b := &Broker{options: serverOptions, log: options.Logger.With("part", "nats")}
	if err := b.startServer(); err != nil {
		return nil, err
	}
	b.login = logins[b.chooseFeedAccount(logins)]

	// If the port was picked at random, a restart must use the same one.
	address := b.current.Load().Addr().(*net.TCPAddr)
	b.addr = address.String()
	b.options.Port = address.Port

	ctx, cancel := context.WithCancel(context.Background())
	b.stopMonitor = cancel
	b.monitor.Go(func() { b.restartAfterDiskFaults(ctx) })
	return b, nil
}

// startServer starts a new instance, and makes it the current one once it is ready.
func (b *Broker) startServer() error {
	options := b.options.Clone()
	natsServer, err := server.NewServer(options)
	if err != nil {
		return setupError(err)
	}
	s := &instance{
		Server: natsServer,
		log:    &serverLogger{Logger: b.log, startFailure: make(chan string, 1)},
	}
	s.SetLogger(s.log, false, false)
	s.Start()

	if err := s.awaitReady(options); err != nil {
		s.close()
		return err
	}
	s.log.started.Store(true)
	b.current.Store(s)
	return nil
}

// awaitReady waits until the server accepts connections, or has failed to start. The
// server reports such a failure only to its logger.
func (s *instance) awaitReady(options *server.Options) error {
	failure := s.log.startFailure
	deadline := time.Now().Add(startTimeout)
	for {
		ready := len(failure) == 0 && s.ReadyForConnections(startPollInterval)
		switch {
		case len(failure) > 0:
			return explainStartFailure(<-failure, options)
		case ready:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("the embedded broker did not start within a minute: check %s and --nats-config",
				options.StoreDir)
		}
	}
}

// setupError explains why server.NewServer has refused its options.
func setupError(err error) error {
	return fmt.Errorf("cannot set up the embedded broker: %w: correct --nats-config", err)
}

// explainStartFailure turns the server's fatal log line into an error that says what to do.
func explainStartFailure(line string, options *server.Options) error {
	if strings.HasPrefix(line, "Error listening on port") && strings.Contains(line, "address already in use") {
		address := net.JoinHostPort(options.Host, strconv.Itoa(options.Port))
		return fmt.Errorf("the embedded broker's address %s is taken: choose another with --nats-listen, "+
			"or use the broker that is there with --nats nats://%s", address, address)
	}
	return fmt.Errorf("the embedded broker cannot start: %s: check --nats-listen and --nats-config", line)
}

// Addr returns the HOST:PORT that the broker listens on.
func (b *Broker) Addr() string { return b.addr }

// URL returns the broker's address as a NATS URL.
func (b *Broker) URL() string { return "nats://" + b.Addr() }

// ClientOptions returns the options with which a NATS client in this process connects to
// the broker, without a socket, and logs in.
func (b *Broker) ClientOptions() []nats.Option {
	return append([]nats.Option{nats.InProcessServer(b)}, b.login...)
}

// InProcessConn implements nats.InProcessConnProvider. It connects to the current
// instance, so that clients can reconnect after a restart.
func (b *Broker) InProcessConn() (net.Conn, error) { return b.current.Load().InProcessConn() }

// Close stops the broker, and waits until its files are written.
func (b *Broker) Close() {
	b.stopMonitor()
	b.monitor.Wait()
	b.current.Load().close()
}
