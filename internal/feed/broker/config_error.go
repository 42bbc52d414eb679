package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

var (
	// locationPattern matches the two ways in which NATS says where an error is:
	// "FILE:LINE:COLUMN: " at the start, or "on line N" further on.
	locationPattern = regexp.MustCompile(`^(.*?:\d+):\d+: |on (line \d+)`)
	// safePrefixPattern matches the start of an error, up to the first character that
	// may belong to a quotation from the file. The name of an unknown field is safe.
	safePrefixPattern = regexp.MustCompile(`^unknown field "[a-z_]+"|^[A-Za-z /_-]*`)
)

// redactConfigError rewrites an error from parsing the NATS configuration file. The
// result says where the mistake is and roughly what it is, but does not quote the
// file. NATS's own error does quote the faulty text, which may be a password.
func redactConfigError(err error) error {
	if errors.As(err, new(*fs.PathError)) {
		return fmt.Errorf("cannot read --nats-config: %w", err)
	}

	reason, _, _ := strings.Cut(err.Error(), "\n")
	location := ""
	if match := locationPattern.FindStringSubmatch(reason); match != nil {
		location = " at " + cmp.Or(match[1], match[2])
		reason = strings.TrimPrefix(reason, match[0])
	}

	reason = safePrefixPattern.FindString(reason)
	reason, _, _ = strings.Cut(reason, " got") // what follows "got" is from the file
	reason = strings.TrimSpace(reason)
	reason = strings.TrimSuffix(reason, " on line")
	return fmt.Errorf("cannot read --nats-config%s: %s... "+
		"(the rest may hold a secret; put passwords in quotes, or see all with `nats-server -t -c FILE`)",
		location, reason)
}
