package ldbfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// FooterSize is the size of the footer that ends every LevelDB table.
const FooterSize = 48

// footerBlocks is the number of blocks whose offset and length begin a footer. They
// are the metaindex block and the index block.
const footerBlocks = 2

var errTruncated = fmt.Errorf("%w: it does not have the size that the manifest gives", codec.ErrDamaged)

// CheckFooter checks that the blocks that a table's footer points to lie within the
// table. The footer has no checksum, and goleveldb allocates whatever length it
// finds there. size is the table's size according to the manifest.
//
// The error wraps codec.ErrDamaged, unless the file could not be read.
func CheckFooter(table io.ReaderAt, size int64) error {
	if size < FooterSize {
		return errTruncated
	}
	footer := make([]byte, FooterSize)
	_, err := table.ReadAt(footer, size-FooterSize)
	if errors.Is(err, io.EOF) {
		return errTruncated
	}
	if err != nil {
		return err
	}

	in := codec.NewReader(footer)
	for range footerBlocks {
		offset := in.Uvarint()
		length := in.Uvarint()
		in.Require(offset <= uint64(size) && length <= uint64(size)-offset, "its footer points outside it")
	}
	return in.Err()
}
