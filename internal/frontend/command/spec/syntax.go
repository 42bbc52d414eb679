package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// An argSpec is what a command's syntax says about its arguments. It lets the
// dispatcher check their number and the length of names, so that no handler has to.
//
// A "name" in this file is any argument that becomes part of a row's key: a plain
// key, a container's name, a field or a member.
type argSpec struct {
	// min and max bound the number of arguments.
	min, max int
	// names has the indexes of the names among the required arguments.
	names []int
	// repeat is the length of the group of arguments that may be repeated after
	// the required ones, or 0 if there is none.
	repeat int
	// repeatNames has the indexes of the names within that group.
	repeatNames []int
	// onePlainKey says that the command is about exactly one plain key.
	onePlainKey bool
}

// parseSyntax reads the words of a syntax that follow the command's name:
//
//   - Words in brackets are optional.
//   - "[a b ...]" is a group that may be repeated.
//   - Words in upper case are options. The handler parses those, so a command that
//     has any may be given any number of further arguments.
//   - The words "key", "name", "field" and "member" stand for names.
func parseSyntax(words []string) argSpec {
	var args argSpec
	depth := 0 // This counts the open brackets.
	hasOptions := false
	for i, word := range words {
		depth += strings.Count(word, "[")
		bare := strings.Trim(word, "[]")
		switch {
		case bare == "...":
			args.repeat = args.max - args.min
			args.max = MaxArgs
		case depth == 0:
			// A name that follows an optional word has no fixed index, so its
			// handler must check it.
			if standsForName(bare) && i == args.min {
				args.names = append(args.names, i)
			}
			args.min++
			args.max++
		default:
			hasOptions = hasOptions || bare != strings.ToLower(bare)
			if standsForName(bare) {
				args.repeatNames = append(args.repeatNames, i-args.min)
			}
			args.max++
		}
		depth -= strings.Count(word, "]")
	}

	if hasOptions {
		args.max = MaxArgs
		args.repeat = 0
	}
	args.onePlainKey = len(words) > 0 && words[0] == "key" && args.repeat == 0
	return args
}

func standsForName(word string) bool {
	return slices.Contains([]string{"key", "name", "field", "member"}, word)
}

// Arity returns the least and the greatest number of arguments, and the length of
// the group of arguments that may be repeated, which is 0 if there is none.
func (s *Spec) Arity() (least, most, repeat int) { return s.args.min, s.args.max, s.args.repeat }

// AcceptsArgCount reports whether the syntax allows n arguments after the name.
func (s *Spec) AcceptsArgCount(n int) bool {
	args := &s.args
	if n < args.min || n > args.max {
		return false
	}
	return args.repeat == 0 || (n-args.min)%args.repeat == 0
}

// IsOnOnePlainKey reports whether the command is about exactly one plain key,
// which is its first argument. SSDB's key range applies only to such commands.
func (s *Spec) IsOnOnePlainKey() bool { return s.args.onePlainKey }

// CheckNames returns an error if a name in args is too long for the engine. With
// ssdbLimits it also rejects a name that SSDB could not store. AcceptsArgCount
// must have accepted the number of arguments.
func (s *Spec) CheckNames(args [][]byte, ssdbLimits bool) error {
	for _, i := range s.args.names {
		if err := checkName(args[i], ssdbLimits); err != nil {
			return err
		}
	}
	if s.args.repeat == 0 {
		return nil
	}

	for group := s.args.min; group < len(args); group += s.args.repeat {
		for _, i := range s.args.repeatNames {
			if err := checkName(args[group+i], ssdbLimits); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxSSDBName is the longest name in SSDB's own format, in bytes.
const maxSSDBName = 255

var (
	errSSDBName = fmt.Errorf("a key, name, field or member must have 1 to %d bytes", maxSSDBName)
	errLongName = fmt.Errorf("a key, name, field or member may have at most %d bytes", binlog.MaxName)
)

func checkName(name []byte, ssdbLimits bool) error {
	if ssdbLimits && (len(name) == 0 || len(name) > maxSSDBName) {
		return errSSDBName
	}
	return CheckName(name)
}

// CheckName returns an error if name is too long for the engine, which would
// panic on it. A handler calls it for a name that CheckNames does not cover.
func CheckName(name []byte) error {
	if len(name) > binlog.MaxName {
		return errLongName
	}
	return nil
}
