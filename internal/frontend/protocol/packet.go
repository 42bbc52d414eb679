package protocol

import "strconv"

// The first block of a native reply.
const (
	StatusOK          = "ok"
	StatusNotFound    = "not_found"
	StatusError       = "error"
	StatusClientError = "client_error"
	StatusNoAuth      = "noauth"
	// StatusMore marks a packet of progress: the reply itself is still to come.
	StatusMore = "more"
)

// AppendBlock appends one block of a native packet. A "\n" ends the packet.
func AppendBlock[T string | []byte](dst []byte, block T) []byte {
	dst = strconv.AppendInt(dst, int64(len(block)), 10)
	dst = append(dst, '\n')
	dst = append(dst, block...)
	return append(dst, '\n')
}

// AppendPacket appends a whole native packet.
func AppendPacket[T string | []byte](dst []byte, blocks ...T) []byte {
	for _, b := range blocks {
		dst = AppendBlock(dst, b)
	}
	return append(dst, '\n')
}
