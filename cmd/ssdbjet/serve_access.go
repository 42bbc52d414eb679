package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
)

// accessFlags returns the flags of serve for TLS, and for passwords other than --auth.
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

// readAccess copies the values of accessFlags to config.
func readAccess(c *cli.Context, config *daemon.Config) error {
	config.Insecure = c.Bool("insecure")
	config.TLSCert = c.String("tls-cert")
	config.TLSKey = c.String("tls-key")
	config.TLSCA = c.String("tls-ca")

	password, err := secretValue(c, "http-auth")
	if err != nil {
		return err
	}
	config.HTTPPassword = password

	upstream, err := secretValue(c, "upstream")
	if err != nil {
		return err
	}
	config.Upstream = cmp.Or(upstream, config.Upstream)
	return nil
}
