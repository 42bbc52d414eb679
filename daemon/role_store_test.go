package daemon

import (
	"errors"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
)

// A rewound folder is stored as a forced master's, but has no use for the predecessor's record.
func TestRewoundFolderStartsWithAnUnreadablePredecessor(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	node := startInProcess(t, config)
	records := metadata{store: node.store}
	err := errors.Join(
		records.save(followedRecordName, followedRecord{Version: recordVersion + 1}),
		records.write(backup.RewindMetaName, []byte{1}),
	)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := records.load(followedRecordName, &followedRecord{}); !errors.Is(err, codec.ErrVersion) {
		t.Fatalf("reading the record gave %v, want an unknown format", err)
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}

	if got := startInProcess(t, config).Status().Role; got != RoleMaster {
		t.Fatalf("the node is a %s, want a master", got)
	}
}
