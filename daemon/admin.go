package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Admin runs `jet VERB [OPTION]`, by which the command line reaches a node.
func (c clientSide) Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error) {
	verb := strings.ToLower(args[0])
	option := strings.ToLower(strings.Join(args[1:], " "))
	switch verb {
	case "status":
		return json.Marshal(c.Status())
	case "resync":
		return []byte("resync has begun; `ssdbjet status` shows its progress"), c.Resync(ResyncMode(option))
	case "verify":
		return c.adminVerify(ctx, option, emit)
	case "backup":
		return c.adminBackup(ctx, option, emit)
	case "promote":
		if option != "" && option != "force" {
			return nil, errors.New("promote's only option is force")
		}
		result, err := c.Promote(ctx, PromoteOptions{Force: option == "force"})
		return []byte(result.Summary), err
	}
	return nil, fmt.Errorf("jet has no verb %.40q: use status, verify, backup, resync or promote", verb)
}
