package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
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
