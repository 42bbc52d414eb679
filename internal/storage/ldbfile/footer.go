package ldbfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// FooterSize is the bytes at the end of a table that say where its index is.
const FooterSize = 48

var errCut = fmt.Errorf("%w: it does not have the size that the manifest gives", codec.ErrDamaged)

// CheckFooter makes sure that the two blocks which a table's footer points to lie
// within the table. The footer has no checksum. Unless the file cannot be read,
// the error wraps codec.ErrDamaged.
func CheckFooter(table io.ReaderAt, size int64) error {
	if size < FooterSize {
		return errCut
	}
	footer := make([]byte, FooterSize)
	if _, err := table.ReadAt(footer, size-FooterSize); errors.Is(err, io.EOF) {
		return errCut
	} else if err != nil {
		return err
	}
	r := codec.NewReader(footer)
	for range 2 {
		offset := r.Uvarint()
		length := r.Uvarint()
		r.Require(offset <= uint64(size) && length <= uint64(size)-offset, "its footer points outside it")
	}
	return r.Err()
}
