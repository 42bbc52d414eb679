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
	faultAt = regexp.MustCompile(`^(.*?:\d+):\d+: |on (line \d+)`)
	// ownWords matches the start of a reason, up to where it may quote the file.
	ownWords = regexp.MustCompile(`^unknown field "[a-z_]+"|^[A-Za-z /_-]*`)
)

// configError tells where a configuration is wrong, but not what stands there:
// NATS quotes the text at fault, which may be a password.
func configError(err error) error {
	if errors.As(err, new(*fs.PathError)) {
		return fmt.Errorf("cannot read --nats-config: %w", err)
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	place := ""
	if at := faultAt.FindStringSubmatch(reason); at != nil {
		place, reason = " at "+cmp.Or(at[1], at[2]), strings.TrimPrefix(reason, at[0])
	}
	reason, _, _ = strings.Cut(ownWords.FindString(reason), " got")
	return fmt.Errorf("cannot read --nats-config%s: %s... (the rest may hold a secret; put passwords in quotes, or see all with `nats-server -t -c FILE`)",
		place, strings.TrimSuffix(strings.TrimSpace(reason), " on line"))
}
