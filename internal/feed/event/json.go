package event

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Append appends the event as a JSON object on one line. It is written by hand
// because encoding is most of what a consumer of a backlog does.
func (e *Event) Append(dst []byte, feed string) []byte {
	var id [8]byte
	dst = appendString(append(dst, `{"feed":`...), []byte(feed))
	dst = hex.AppendEncode(append(dst, `,"epoch":"`...), binary.BigEndian.AppendUint64(id[:0], uint64(e.Position.Epoch)))
	dst = strconv.AppendUint(append(dst, `","seq":`...), e.Position.Seq, 10)
	dst = strconv.AppendInt(append(dst, `,"time":`...), e.Time/int64(time.Millisecond), 10)
	dst = hex.AppendEncode(append(dst, `,"origin":"`...), binary.BigEndian.AppendUint32(id[:0], uint32(e.Origin)))
	if e.Kind == Changed {
		dst = append(dst, `","phase":"sync","op":"`...)
	} else {
		dst = append(dst, `","phase":"copy","op":"`...)
	}
	dst = append(append(dst, e.OpName()...), '"')
	if e.HasRow() {
		dst = e.appendRow(dst)
	}
	return append(dst, '}')
}

func (e *Event) appendRow(dst []byte) []byte {
	key := e.Row.Key
	dst = append(append(append(dst, `,"type":"`...), key.Type().String()...), '"')
	if key.Type() != binlog.KV {
		dst = appendBytes(dst, "name", key.Name())
	}
	if key.Type() == binlog.Queue {
		dst = append(hex.AppendEncode(append(dst, `,"key":"`...), key.Field()), '"')
	} else {
		dst = appendBytes(dst, "key", key.Field())
	}
	if !e.Row.Exists() {
		return dst
	}
	if e.ValueRef != "" {
		dst = appendBytes(dst, "value_ref", []byte(e.ValueRef))
	} else {
		dst = appendBytes(dst, "value", e.Row.Visible())
	}
	if e.Row.Deadline != 0 {
		dst = strconv.AppendInt(append(dst, `,"expires_at":`...), e.Row.Deadline, 10)
	}
	return dst
}

// appendBytes appends a field as text if it is UTF-8, and else as field_b64.
func appendBytes(dst []byte, field string, b []byte) []byte {
	dst = append(append(dst, `,"`...), field...)
	if utf8.Valid(b) {
		return appendString(append(dst, `":`...), b)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_b64":"`...), b), '"')
}

// escapes holds what stands for each byte that cannot go into a JSON string.
var escapes = func() (table [256]string) {
	for c := range byte(' ') {
		table[c] = `\u00` + hex.EncodeToString([]byte{c})
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	return table
}()

func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	from := 0
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			dst = append(append(dst, text[from:i]...), escapes[c]...)
			from = i + 1
		}
	}
	return append(append(dst, text[from:]...), '"')
}
