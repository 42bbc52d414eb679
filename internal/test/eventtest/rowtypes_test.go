// A tool that dropped the rows of some type would let every comparison of them pass.
// Package layout checks the tools' switches, and these tests check what is not a switch.

package eventtest

import (
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

func TestDumpScriptReadsEveryRowType(t *testing.T) {
	for _, rowType := range rowtype.All[binlog.Type]() {
		name := rowtype.Of(rowType).RedisName
		if !strings.Contains(dumpScript, " "+name+" = function(key)") {
			t.Errorf("add a reader for %s to dumpScript in redis.go", name)
		}
	}
}

func TestDiffSeesEveryRowType(t *testing.T) {
	for _, rowType := range rowtype.All[binlog.Type]() {
		row := sinktest.Row{Type: rowType, Name: "name", Key: "key", Value: "1"}
		if RowContents([]sinktest.Row{row}).Diff(RowContents(nil)) == "" {
			t.Errorf("Diff overlooks a row of the type %v: add it to RowContents and to testkit's Contents.flatten", rowType)
		}
	}
}
