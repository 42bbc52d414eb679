package syncserver

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// modelSlave applies sync140 records to maps in memory, with the habits of a real SSDB slave.
// In particular it numbers queue items itself, yet applies a qset by the number in the record.
type modelSlave struct {
	testkit.Contents
	// fronts has the number of each queue's first item.
	fronts map[string]uint64
	// seq and cursor are where the slave resumes.
	seq    uint64
	cursor string
	// synced says that COPY has ended on this connection.
	synced    bool
	outOfSync bool
	// records counts the records received.
	records int
	conn    *protocol.Client
}

func newModelSlave() *modelSlave {
	return &modelSlave{
		fronts: map[string]uint64{},
		Contents: testkit.Contents{
			Keys:      map[string]string{},
			Deadlines: map[string]int64{},
			Queues:    map[string][]string{},
			Hashes:    map[string]map[string]string{},
			ZSets:     map[string]map[string]string{},
		},
	}
}

// attach drops any earlier connection, and asks n to go on from where the slave is.
func (s *modelSlave) attach(n *node) {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn = n.dial()
	s.synced = false
	s.conn.Send("sync140", strconv.FormatUint(s.seq, 10), s.cursor, "sync")
	check(n.t, s.conn.Flush())
}

// catchUp attaches to n, and reads all that there is.
func (s *modelSlave) catchUp(n *node) *modelSlave {
	s.attach(n)
	s.read(n, -1)
	return s
}

// read applies records until the slave has caught up or is out of sync. It reads at most
// limit records, unless limit is negative.
func (s *modelSlave) read(n *node, limit int) {
	lastSeq := n.store.State().Position.Seq
	caughtUp := func() bool { return s.synced && s.seq == lastSeq }
	for ; limit != 0 && !s.outOfSync && !caughtUp(); limit-- {
		packet, err := s.conn.Receive()
		check(n.t, err)
		record, err := format.ParseRecord(packet)
		check(n.t, err)
		s.records++

		switch {
		case record.Type == format.Control:
			s.outOfSync = true
		case record.Command == format.End:
			s.synced = true
			s.cursor = ""
		case record.Command != format.Begin:
			s.seq = record.Seq
			if record.Type == format.Copy {
				s.cursor = string(record.Key)
			}
			s.apply(record)
		}
	}
}

func (s *modelSlave) apply(record format.Record) {
	if record.Type == format.Noop {
		return
	}
	if record.Command.IsPop() {
		s.pop(record.Command, string(record.Key))
		return
	}

	key, kind, _ := format.ParseKey(record.Key)
	if kind == format.Deadline {
		deadline, _ := strconv.ParseInt(string(record.Value), 10, 64)
		s.Deadlines[string(key.Field())] = deadline
		if record.Command == format.ZDel {
			delete(s.Deadlines, string(key.Field()))
		}
		return
	}

	switch key.Type() {
	case binlog.KV:
		setOrDelete(s.Keys, key, record)
	case binlog.Hash:
		setOrDelete(container(s.Hashes, key), key, record)
	case binlog.ZSet:
		setOrDelete(container(s.ZSets, key), key, record)
	case binlog.Queue:
		s.writeItem(key, record)
	default:
		panic(fmt.Sprintf("SSDB has no type %v", key.Type()))
	}
}

// container returns the hash or sorted set that key belongs to, and creates it if need be.
func container(all map[string]map[string]string, key binlog.Key) map[string]string {
	name := string(key.Name())
	if all[name] == nil {
		all[name] = map[string]string{}
	}
	return all[name]
}

func setOrDelete(rows map[string]string, key binlog.Key, record format.Record) {
	if record.Command.HasValue() {
		rows[string(key.Field())] = string(record.Value)
	} else {
		delete(rows, string(key.Field()))
	}
}

func (s *modelSlave) pop(command format.Command, name string) {
	items := s.Queues[name]
	switch {
	case len(items) == 0:
	case command == format.QPopFront:
		s.Queues[name] = items[1:]
		s.fronts[name]++
	default:
		s.Queues[name] = items[:len(items)-1]
	}
}

// writeItem applies a push or a qset.
func (s *modelSlave) writeItem(key binlog.Key, record format.Record) {
	name := string(key.Name())
	value := string(record.Value)
	items := s.Queues[name]
	switch {
	case record.Command == format.QSet:
		if offset := key.Index() - s.fronts[name]; offset < uint64(len(items)) {
			items[offset] = value
		}
	case len(items) == 0:
		s.Queues[name] = []string{value}
		s.fronts[name] = format.FirstIndex
	case record.Command == format.QPushBack:
		s.Queues[name] = append(items, value)
	case record.Command == format.QPushFront:
		s.Queues[name] = slices.Insert(items, 0, value)
		s.fronts[name]--
	}
}
