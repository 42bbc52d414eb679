package main

import (
	"cmp"
	"crypto/tls"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/base/certs"
)

// accessFlags are those of serve that keep people out, beside --auth.
func accessFlags(category string) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Category: category, Name: "insecure", Usage: "allow --listen, --http and the embedded broker beyond loopback without a password"},
		&cli.StringFlag{Category: category, Name: "tls-cert", Usage: "serve --listen over TLS, with the certificate in this PEM `FILE`"},
		&cli.StringFlag{Category: category, Name: "tls-key", Usage: "the PEM `FILE` with the key of --tls-cert"},
		&cli.StringFlag{Category: category, Name: "tls-ca", Usage: "admit only clients with a certificate from the authority in this PEM `FILE`"},
		&cli.StringFlag{Category: category, Name: "http-auth", Usage: "the `PASSWORD` that --http asks for"},
		&cli.StringFlag{Category: category, Name: "http-auth-file", Usage: "read --http-auth from `FILE`"},
		&cli.StringFlag{Category: category, Name: "upstream-file", Usage: "read --upstream, which may hold a password, from `FILE`"},
	}
}

func readAccess(c *cli.Context, config *daemon.Config) error {
	config.Insecure = c.Bool("insecure")
	config.TLSCert, config.TLSKey, config.TLSCA = c.String("tls-cert"), c.String("tls-key"), c.String("tls-ca")
	password, passwordErr := secretValue(c, "http-auth")
	upstream, upstreamErr := secretValue(c, "upstream")
	config.HTTPPassword, config.Upstream = password, cmp.Or(upstream, config.Upstream)
	return cmp.Or(passwordErr, upstreamErr)
}

// dialFlags are for a command that reaches a node, through dialTLS.
func dialFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "tls", Usage: "connect over TLS; the other --tls flags imply it"},
		&cli.StringFlag{Name: "tls-ca", Usage: "trust the authority in this PEM `FILE`, and not the system's"},
		&cli.StringFlag{Name: "tls-cert", Usage: "show the certificate in this PEM `FILE`"},
		&cli.StringFlag{Name: "tls-key", Usage: "the PEM `FILE` with the key of --tls-cert"},
	}
}

// dialTLS returns nil if the connection is to be plain.
func dialTLS(c *cli.Context) (*tls.Config, error) {
	files := certs.Files{Cert: c.String("tls-cert"), Key: c.String("tls-key"), CA: c.String("tls-ca")}
	if !c.Bool("tls") && files == (certs.Files{}) {
		return nil, nil
	}
	return certs.Client(files)
}
