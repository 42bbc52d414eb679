package event

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file encodes an event as JSON. It does not use encoding/json, because
// encoding is most of the work of a sink that catches up on a backlog.

// Append appends the event as a JSON object on one line, without a newline.
func (e *Event) Append(dst []byte, feed string) []byte {
	var epoch [8]byte
	binary.BigEndian.PutUint64(epoch[:], uint64(e.Position.Epoch))
	var origin [4]byte
	binary.BigEndian.PutUint32(origin[:], uint32(e.Origin))
	phase := "copy"
	if e.Kind == Changed {
		phase = "sync"
	}

	dst = appendStringField(dst, `{"feed":`, []byte(feed))
	dst = appendHexField(dst, `,"epoch":`, epoch[:])
	dst = appendUintField(dst, `,"seq":`, e.Position.Seq)
	dst = appendIntField(dst, `,"time":`, e.Time/int64(time.Millisecond))
	dst = appendHexField(dst, `,"origin":`, origin[:])
	dst = appendWordField(dst, `,"phase":`, phase)
	dst = appendWordField(dst, `,"op":`, e.OpName())
	if e.HasRow() {
		dst = e.appendRow(dst)
	}
	return append(dst, '}')
}

// appendRow appends the fields that identify the row and, unless the row was
// deleted, its value and deadline.
func (e *Event) appendRow(dst []byte) []byte {
	key := e.Row.Key
	rowType := rowtype.Of(key.Type())

	dst = appendWordField(dst, `,"type":`, key.Type().String())
	if rowType.IsContainer() {
		dst = appendUserBytes(dst, "name", key.Name())
	}
	if rowType.Layout == rowtype.NameAndItemID {
		// An item's id is binary. In hexadecimal, ids still sort in the items' order.
		dst = appendHexField(dst, `,"key":`, key.Field())
	} else {
		dst = appendUserBytes(dst, "key", key.Field())
	}
	if !e.Row.Exists() {
		return dst
	}

	if e.ValueRef != "" {
		dst = appendUserBytes(dst, "value_ref", []byte(e.ValueRef))
	} else {
		dst = appendUserBytes(dst, "value", e.Row.Visible())
	}
	if e.Row.Deadline != 0 {
		dst = appendIntField(dst, `,"expires_at":`, e.Row.Deadline)
	}
	return dst
}

// appendUserBytes appends a field that may hold any bytes. If they are valid UTF-8
// the field is a string. Otherwise its name gets the suffix _b64, and it holds base64.
func appendUserBytes(dst []byte, name string, value []byte) []byte {
	dst = append(dst, `,"`...)
	dst = append(dst, name...)
	if utf8.Valid(value) {
		return appendStringField(dst, `":`, value)
	}
	dst = append(dst, `_b64":"`...)
	dst = base64.StdEncoding.AppendEncode(dst, value)
	return append(dst, '"')
}

// Each of the functions below appends label, which is the JSON text that comes
// before a field's value, and then the value.

func appendIntField(dst []byte, label string, value int64) []byte {
	dst = append(dst, label...)
	return strconv.AppendInt(dst, value, 10)
}

func appendUintField(dst []byte, label string, value uint64) []byte {
	dst = append(dst, label...)
	return strconv.AppendUint(dst, value, 10)
}

func appendHexField(dst []byte, label string, value []byte) []byte {
	dst = append(dst, label...)
	dst = append(dst, '"')
	dst = hex.AppendEncode(dst, value)
	return append(dst, '"')
}

// appendWordField is for a string that is known to need no escaping.
func appendWordField(dst []byte, label, word string) []byte {
	dst = append(dst, label...)
	dst = append(dst, '"')
	dst = append(dst, word...)
	return append(dst, '"')
}

// appendStringField escapes text, which must be valid UTF-8.
func appendStringField(dst []byte, label string, text []byte) []byte {
	dst = append(dst, label...)
	dst = append(dst, '"')
	copied := 0
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			dst = append(dst, text[copied:i]...)
			dst = append(dst, escapes[c]...)
			copied = i + 1
		}
	}
	dst = append(dst, text[copied:]...)
	return append(dst, '"')
}

// escapes holds the escape sequence for each byte that a JSON string cannot contain.
var escapes = func() (table [256]string) {
	for c := range byte(' ') {
		table[c] = `\u00` + hex.EncodeToString([]byte{c})
	}
	table['"'] = `\"`
	table['\\'] = `\\`
	table['\n'] = `\n`
	table['\r'] = `\r`
	table['\t'] = `\t`
	return table
}()
