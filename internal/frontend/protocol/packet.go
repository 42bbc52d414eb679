package protocol

import "strconv"

// In SSDB's native protocol, a request or a reply is a packet. A packet is a list
// of blocks that ends with an empty line. A block is its length in decimal, "\n",
// its bytes, and "\n".

// The first block of a native reply is one of these statuses.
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
