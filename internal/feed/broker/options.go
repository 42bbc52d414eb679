package broker

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
)

// This file combines a node's flags, the operator's NATS configuration file and
// ssdbjet's defaults into the options of the NATS server.

const loopbackHost = "127.0.0.1"

// DefaultListen is where a broker listens unless it is told otherwise.
const DefaultListen = loopbackHost + ":4222"

// unlimitedStore is a limit for JetStream's files that no disk reaches.
const unlimitedStore = 1 << 50

// Options configure a Broker.
type Options struct {
	// Dir holds JetStream's files, unless ConfigFile names a store_dir.
	Dir string
	// Listen is HOST:PORT, and port 0 picks a free one. It overrides ConfigFile.
	Listen string
	// ConfigFile, if not empty, is the path of a nats-server configuration. It can
	// set up clusters, leaf nodes, users and TLS.
	ConfigFile string
	// Insecure allows ports that other machines can use without a password.
	Insecure bool
	Logger   *slog.Logger
}

func (o Options) serverOptions() (*server.Options, error) {
	options := &server.Options{}
	if o.ConfigFile != "" {
		var err error
		options, err = server.ProcessConfigFile(o.ConfigFile)
		if err != nil {
			return nil, redactConfigError(err)
		}
	}
	if err := setListenAddress(options, o.Listen); err != nil {
		return nil, err
	}

	options.JetStream = true
	options.NoSigs = true
	options.DisableJetStreamBanner = true
	options.StoreDir = cmp.Or(options.StoreDir, o.Dir)

	// A stream reserves its entire retention against this limit. NATS's default
	// depends on the free disk space at startup, so a restart with a fuller disk
	// would refuse the stream.
	if options.JetStreamMaxStore <= 0 {
		options.JetStreamMaxStore = unlimitedStore
	}

	// A feed is already compressed. By default NATS compresses it again on a leaf node
	// connection, with more effort the longer the round trip is, which slows COPY down.
	leaf := &options.LeafNode
	leaf.Compression.Mode = cmp.Or(leaf.Compression.Mode, server.CompressionOff)
	for _, remote := range leaf.Remotes {
		remote.Compression.Mode = cmp.Or(remote.Compression.Mode, server.CompressionOff)
	}

	defaultToLoopback(options)
	if o.Insecure {
		return options, nil
	}
	return options, checkExposure(options)
}

// setListenAddress sets the address of the client port. It uses the first that is
// given of listen, the port in the configuration file, and DefaultListen.
func setListenAddress(options *server.Options, listen string) error {
	if listen == "" && options.Port != 0 {
		options.Host = cmp.Or(options.Host, loopbackHost) // NATS's own default is every interface
		return nil
	}

	listen = cmp.Or(listen, DefaultListen)
	host, portText, splitErr := net.SplitHostPort(listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return fmt.Errorf("--nats-listen %q is no HOST:PORT, such as %s", listen, DefaultListen)
	}
	options.Host = host
	options.Port = int(port)
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return nil
}
