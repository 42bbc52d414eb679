package binlog

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// level1Content is every row type and operation that release 1 reads, each with the
// byte that stands for it in the formats. This list is frozen: never add to it.
var level1Content = []string{
	"type hash = 'h'", "type kv = 'k'", "type queue = 'q'", "type zset = 's'",

	"op set = 1", "op del = 2", "op hset = 3", "op hdel = 4", "op zset = 5", "op zdel = 6",
	"op qpush_back = 7", "op qpush_front = 8", "op qpop_back = 9", "op qpop_front = 10", "op qset = 11",
	"op expire = 12", "op persist = 13",
}

// laterContent gives the format level of each row type and operation that was added
// after release 1. Its keys have the same form as the items of level1Content.
var laterContent = map[string]Level{}

// currentContent describes every row type and operation of this build.
func currentContent() (content []string) {
	for _, rowType := range rowtype.All[Type]() {
		content = append(content, fmt.Sprintf("type %v = %q", rowType, byte(rowType)))
	}
	for op := Op(1); op.valid(); op++ {
		content = append(content, fmt.Sprintf("op %v = %d", op, byte(op)))
	}
	return content
}

func TestEveryTypeAndOperationHasAFormatLevel(t *testing.T) {
	var withoutLevel []string
	for _, item := range currentContent() {
		level, isLater := laterContent[item]
		switch {
		case slices.Contains(level1Content, item):
		case !isLater:
			withoutLevel = append(withoutLevel, item)
		case level == Level1 || level > MaxLevel():
			t.Errorf("%q has level %v, but it needs a level above 1 and at most MaxLevel", item, level)
		}
	}

	if len(withoutLevel) > 0 {
		t.Errorf("no format level is recorded for %q.\n"+
			"New content needs a level that no released build reports as its MaxLevel, because such a build "+
			"would accept the level and then meet rows that it cannot read.\n"+
			"Choose or add that level in level.go, and make each write of the new content call Tx.NeedLevel. "+
			"Then record the level in laterContent, in this file.", withoutLevel)
	}
}

func TestLevel1ContentKeepsItsNamesAndNumbers(t *testing.T) {
	current := currentContent()
	for _, item := range level1Content {
		if !slices.Contains(current, item) {
			t.Errorf("%q is stored and published, so it must not change. A new operation goes at the end.", item)
		}
	}
}
