package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// roleStore reads and writes the records that let a node keep its role across a restart.
// It decides nothing: package role interprets what it reads.
type roleStore struct {
	store    *engine.Engine
	metadata metadata
	feeds    *feeds
	address  clientAddress
	// upstreamFlag is Config.Upstream.
	upstreamFlag string
}

// The names of the records in the store's local metadata.
const (
	roleRecordName     = engine.NodeMetaPrefix + "role"
	followedRecordName = engine.NodeMetaPrefix + "followed"
	slaveofRecordName  = engine.NodeMetaPrefix + "slaveof"
)

// roleRecord holds the node's role.
type roleRecord struct {
	Version int       `json:"version"`
	Role    role.Role `json:"role"`
	// Feed is the feed in which the node has that role.
	Feed string `json:"feed"`
	// Forced says that the store must override the feed, and has not done so yet.
	Forced bool `json:"forced,omitempty"`
	// ForcedAt is when that was decided. The first release did not store it.
	ForcedAt time.Time `json:"forced_at,omitzero"`
}

// followedRecord names the master that a replica last followed. If the replica is forced to
// lead while it cannot reach the broker, it must later tell that master, which it overrides,
// from a node that was promoted in the meantime, to which it gives way.
type followedRecord struct {
	Version int           `json:"version"`
	Master  binlog.NodeID `json:"master"`
}

// slaveofRecord holds the SSDB that the `slaveof` command named.
type slaveofRecord struct {
	Version int `json:"version"`
	sidecar.Upstream
}

// loadFolder reads all that the choice of a role depends on.
func (s *roleStore) loadFolder() (role.Folder, error) {
	if s.store.WriteError() != nil {
		return role.Folder{Unwritable: true}, nil
	}
	if rewound, err := s.hasRewindMarker(); rewound || err != nil {
		return role.Folder{Rewound: rewound}, err
	}

	folder, record, err := s.loadRole()
	if err != nil {
		return folder, err
	}
	folder.CannotLead = s.store.State().CanLead()
	if ssdb := &folder.SSDB; s.upstreamFlag != "" && ssdb.Err == nil && !ssdb.Promoted {
		ssdb.IsSelf = s.address.matches(context.Background(), ssdb.Address)
	}
	if record.Forced && !folder.OtherFeed {
		folder.Predecessor, folder.PredecessorErr = s.predecessor(record.ForcedAt)
	}
	return folder, nil
}

// loadRole reads the part of a role.Folder that role.Folder.ExpectedRole needs.
func (s *roleStore) loadRole() (role.Folder, roleRecord, error) {
	var record roleRecord
	_, err := s.metadata.load(roleRecordName, &record)

	progress, progressErr := sidecar.ReadProgress(s.store)
	ssdb, ssdbErr := s.ssdb()
	return role.Folder{
		Role:      record.Role,
		OtherFeed: record.Feed != s.feeds.homeID(),
		Forced:    record.Forced,
		SSDB: role.SSDB{
			Err:          errors.Join(progressErr, ssdbErr),
			Address:      ssdb.Addr,
			Started:      progress.Started(),
			Promoted:     progress.Promoted,
			PromotedFrom: progress.PromotedFrom,
		},
	}, record, err
}

func (s *roleStore) saveRole(r role.Role, forced bool) error {
	record := roleRecord{Version: recordVersion, Role: r, Feed: s.feeds.homeID(), Forced: forced}
	if forced {
		record.ForcedAt = time.Now()
	}
	return s.metadata.save(roleRecordName, record)
}

func (s *roleStore) hasRewindMarker() (found bool, err error) {
	err = s.store.Read(func(v *engine.View) error {
		found = v.LocalMeta(backup.RewindMetaName) != nil
		return nil
	})
	return found, err
}

func (s *roleStore) clearRewindMarker() error { return s.metadata.delete(backup.RewindMetaName) }

func (s *roleStore) saveFollowed(master binlog.NodeID) error {
	return s.metadata.save(followedRecordName, followedRecord{Version: recordVersion, Master: master})
}

// predecessor describes the master that this node was told, at the time decided, to replace.
func (s *roleStore) predecessor(decided time.Time) (*source.Predecessor, error) {
	var record followedRecord
	_, err := s.metadata.load(followedRecordName, &record)
	return &source.Predecessor{Decided: decided, Writer: record.Master}, err
}

// ssdb returns the SSDB that --upstream names, or else the one that `slaveof` named. Its
// address is "" if there is none.
func (s *roleStore) ssdb() (sidecar.Upstream, error) {
	if s.upstreamFlag != "" {
		return sidecar.ParseUpstream(s.upstreamFlag)
	}
	var record slaveofRecord
	_, err := s.metadata.load(slaveofRecordName, &record)
	return record.Upstream, err
}

// saveSlaveof stores the SSDB that `slaveof` has named. With reset, the same write discards the
// progress of any SSDB that the store has followed before.
func (s *roleStore) saveSlaveof(ssdb sidecar.Upstream, reset bool) error {
	record := encodeRecord(slaveofRecord{Version: recordVersion, Upstream: ssdb})
	_, err := s.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(slaveofRecordName, record)
		if reset {
			sidecar.ResetProgress(tx)
		}
		return nil
	})
	return err
}
