package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// packets sends bytes as progress packets that begin with "data ".
type packets func([]byte) error

func (emit packets) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, 1<<20) {
		if err := emit(append([]byte("data "), piece...)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// adminBackup runs `jet backup stream`.
func (c clientSide) adminBackup(ctx context.Context, option string, emit func([]byte) error) ([]byte, error) {
	if option != "stream" {
		return nil, errors.New("a backup is taken with `ssdbjet backup FILE`")
	}
	if err := c.AdmitRead(); err != nil {
		return nil, err
	}
	summary, err := backup.Write(packets(emit), c.store, func(at binlog.Key) error {
		return errors.Join(ctx.Err(), emit(fmt.Appendf(nil, "saving %.3f", outbox{store: c.store}.Progress(at))))
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(summary)
}

// claimRewind turns the mark of `restore --rewind` into the role of a master whose
// store is the truth, and reports whether there was one.
func (n *Node) claimRewind() (marked bool, err error) {
	if err := n.store.Read(func(v *engine.View) error {
		marked = v.LocalMeta(backup.RewindMetaName) != nil
		return nil
	}); err != nil || !marked {
		return false, err
	}
	if c := n.config; c.ReplicaOf != "" || c.Failover || c.Upstream != "" {
		return false, fmt.Errorf("%s was restored with --rewind: start it once as a plain master, without --replica-of, --failover or --upstream, or restore it without --rewind", c.Dir)
	}
	if err := n.saveRole(RoleMaster, true); err != nil {
		return false, err
	}
	_, err = n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(backup.RewindMetaName, nil)
		return nil
	})
	return true, err
}
