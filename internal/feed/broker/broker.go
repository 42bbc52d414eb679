// Package broker runs a NATS server with JetStream inside the process.
package broker

import (
	"cmp"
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

// DefaultListen is where a broker listens unless it is told otherwise.
const DefaultListen = "127.0.0.1:4222"

// Options configure a Broker.
type Options struct {
	// Dir holds JetStream's files, unless ConfigFile names a store_dir.
	Dir string
	// Listen is HOST:PORT; port 0 picks a free one. It wins over ConfigFile.
	Listen string
	// ConfigFile is a nats-server configuration: clusters, leaf nodes, users, TLS.
	ConfigFile string
	// Insecure allows listeners beyond loopback that ask for no password.
	Insecure bool
	Logger   *slog.Logger
}

// Broker is a running NATS server. After a disk fault it starts itself again.
type Broker struct {
	options *server.Options // each start takes a copy
	log     *slog.Logger
	login   []nats.Option
	addr    string
	current atomic.Pointer[instance]

	stop     context.CancelFunc
	watching sync.WaitGroup
}

// instance is one run of the server.
type instance struct {
	*server.Server
	log *logger
}

// Start starts a broker, and returns once it takes connections.
func Start(o Options) (*Broker, error) {
	options, err := o.serverOptions()
	if err != nil {
		return nil, err
	}
	logins := admitSelf(options)
	b := &Broker{options: options, log: o.Logger.With("part", "nats")}
	if err := b.start(); err != nil {
		return nil, err
	}
	b.login = logins[b.ownAccount(logins)]
	address := b.current.Load().Addr().(*net.TCPAddr)
	b.addr = address.String()
	options.Port = address.Port
	ctx, stop := context.WithCancel(context.Background())
	b.stop = stop
	b.watching.Go(func() { b.revive(ctx) })
	return b, nil
}

func (b *Broker) start() (err error) {
	options := b.options.Clone()
	log := &logger{Logger: b.log, fatal: make(chan string, 1)}
	s := &instance{log: log}
	if s.Server, err = server.NewServer(options); err != nil {
		return fmt.Errorf("cannot set up the embedded broker: %w: mend --nats-config", err)
	}
	s.SetLogger(log, false, false)
	s.Start()
	// Start reports failure only through the logger.
	for deadline := time.Now().Add(time.Minute); ; {
		ready := len(log.fatal) == 0 && s.ReadyForConnections(25*time.Millisecond)
		switch {
		case len(log.fatal) > 0:
			err = explain(<-log.fatal, options)
		case ready:
			log.started.Store(true)
			b.current.Store(s)
			return nil
		case time.Now().After(deadline):
			err = fmt.Errorf("the embedded broker did not start within a minute: check %s and --nats-config", options.StoreDir)
		default:
			continue
		}
		s.close()
		return err
	}
}

func (s *instance) close() {
	s.Shutdown()
	s.WaitForShutdown()
}

func explain(fatal string, options *server.Options) error {
	if strings.HasPrefix(fatal, "Error listening on port") && strings.Contains(fatal, "address already in use") {
		address := net.JoinHostPort(options.Host, strconv.Itoa(options.Port))
		return fmt.Errorf("the embedded broker's address %s is taken: choose another with --nats-listen, or use the broker that is there with --nats nats://%s", address, address)
	}
	return fmt.Errorf("the embedded broker cannot start: %s: check --nats-listen and --nats-config", fatal)
}

func (o Options) serverOptions() (*server.Options, error) {
	options := &server.Options{}
	if o.ConfigFile != "" {
		var err error
		if options, err = server.ProcessConfigFile(o.ConfigFile); err != nil {
			return nil, configError(err)
		}
	}
	listen := o.Listen
	if listen == "" && options.Port == 0 {
		listen = DefaultListen
	}
	if listen != "" {
		host, port, err := net.SplitHostPort(listen)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil {
			return nil, fmt.Errorf("--nats-listen %q is no HOST:PORT, such as %s", listen, DefaultListen)
		}
		options.Host, options.Port = host, int(number)
		if number == 0 {
			options.Port = server.RANDOM_PORT
		}
	} else if options.Host == "" {
		options.Host = "127.0.0.1" // NATS's own default is every interface
	}
	options.JetStream = true
	options.NoSigs = true
	options.DisableJetStreamBanner = true
	if options.StoreDir == "" {
		options.StoreDir = o.Dir
	}
	// A stream reserves its whole retention against this limit, which by default
	// follows the free disk at start: a fuller disk would then refuse the stream.
	if options.JetStreamMaxStore <= 0 {
		options.JetStreamMaxStore = 1 << 50
	}
	// A feed is compressed already. NATS would do it again on a leaf link, the
	// harder the longer the link, and COPY would wait for that.
	options.LeafNode.Compression.Mode = cmp.Or(options.LeafNode.Compression.Mode, server.CompressionOff)
	for _, remote := range options.LeafNode.Remotes {
		remote.Compression.Mode = cmp.Or(remote.Compression.Mode, server.CompressionOff)
	}
	return options, confine(options, o.Insecure)
}

// Addr returns the HOST:PORT that the broker listens on.
func (b *Broker) Addr() string { return b.addr }

// URL returns the broker's address as a NATS URL.
func (b *Broker) URL() string { return "nats://" + b.Addr() }

// Client returns the options that connect this process to the broker.
func (b *Broker) Client() []nats.Option {
	return append([]nats.Option{nats.InProcessServer(b)}, b.login...)
}

// InProcessConn connects to the server that runs at present.
func (b *Broker) InProcessConn() (net.Conn, error) { return b.current.Load().InProcessConn() }

// Close stops the broker, and waits until its files are written.
func (b *Broker) Close() {
	b.stop()
	b.watching.Wait()
	b.current.Load().close()
}
