package daemon

import (
	"context"
	"errors"
	"net"
)

func (c clientSide) Slaveof(context.Context, []string) error {
	return errors.New("following an SSDB is not available")
}

func (c clientSide) Stream(context.Context, net.Conn, [][]byte) error {
	return errors.New("SSDB's own streams are not available")
}
