package binlog

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Level is a format level. It says which kinds of rows and operations a dataset may hold. The first
// write that needs a higher level raises it, and it never falls. It is part of
// every commit and checkpoint, so replicas and backups inherit it.
//
// The zero value is Level1.
type Level uint8

// The levels.
const (
	// Level1 is plain keys, hashes, sorted sets and queues. Every release reads it.
	Level1 Level = iota
	// Level2 is for content that release 1 cannot read.
	Level2
)

// MaxLevel returns the highest level that this release reads.
func MaxLevel() Level { return Level2 }

// Number returns 1 for Level1, 2 for Level2, and so on. Formats store this number.
func (l Level) Number() int { return int(l) + 1 }

// String returns the level's number.
func (l Level) String() string { return strconv.Itoa(l.Number()) }

// MarshalJSON returns the level's number.
func (l Level) MarshalJSON() ([]byte, error) { return json.Marshal(l.Number()) }

// UnmarshalJSON reads a level's number, which may be above MaxLevel.
func (l *Level) UnmarshalJSON(text []byte) error {
	var number int
	if err := json.Unmarshal(text, &number); err != nil {
		return err
	}
	if number < 1 || number > math.MaxUint8 {
		return fmt.Errorf("%d is not a level", number)
	}
	*l = Level(number - 1)
	return nil
}

// The formats of commits and checkpoints have two versions. Version 1 implies Level1, and
// is written for that level so that release 1 can read it. Version 2 names a level.
const (
	versionWithoutLevel = 1
	versionWithLevel    = 2
)

// levelFromNumber returns the level that a version 2 format names. It fails the
// reader if this release does not read that level.
func levelFromNumber(in *codec.Reader, format string, number byte) Level {
	in.Level(format, number, MaxLevel().Number())
	if in.Err() != nil {
		return Level1
	}
	return Level(number - 1)
}
