package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// maxPacketData is the most bytes of a backup that one progress packet holds.
const maxPacketData = 1 << 20

// adminCommands runs `jet VERB [OPTION...]` on the client port. That command is how
// `ssdbjet status`, `ssdbjet promote` and the other subcommands reach a running node.
type adminCommands struct {
	store    *engine.Engine
	gate     clientGate
	status   *statusReporter
	promoter *promoter
	resyncer *resyncer
	verifier *verifier
}

// Admin runs one verb, and returns its reply. emit sends a progress packet before the reply.
func (a *adminCommands) Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error) {
	verb := strings.ToLower(args[0])
	options := strings.ToLower(strings.Join(args[1:], " "))
	switch verb {
	case "status":
		return json.Marshal(a.status.current())
	case "resync":
		return []byte("resync has begun; `ssdbjet status` shows its progress"), a.resyncer.resync(ResyncMode(options))
	case "verify":
		return a.verify(ctx, options, emit)
	case "backup":
		return a.backup(ctx, options, emit)
	case "promote":
		return a.promote(ctx, options)
	}
	return nil, fmt.Errorf("jet has no verb %.40q: use status, verify, backup, resync or promote", verb)
}

// promote runs `jet promote [force]`.
func (a *adminCommands) promote(ctx context.Context, option string) ([]byte, error) {
	if option != "" && option != "force" {
		return nil, errors.New("promote's only option is force")
	}
	promotion, err := a.promoter.promote(ctx, PromoteOptions{Force: option == "force"})
	return []byte(promotion.Summary), err
}

// verify runs `jet verify [repair] [local]`. Each progress packet is "STAGE FRACTION".
func (a *adminCommands) verify(ctx context.Context, options string, emit func([]byte) error) ([]byte, error) {
	o := VerifyOptions{Progress: func(stage string, done float64) {
		_ = emit(fmt.Appendf(nil, "%s %.3f", stage, done)) // If the client has gone, ctx ends too.
	}}
	for option := range strings.FieldsSeq(options) {
		switch option {
		case "repair":
			o.Repair = true
		case "local":
			o.Local = true
		default:
			return nil, errors.New("verify's options are repair and local")
		}
	}

	verdict, err := a.verifier.verify(ctx, o)
	if err != nil {
		return nil, err
	}
	return json.Marshal(verdict)
}

// backup runs `jet backup stream`. It sends the backup file in packets of the form
// "data BYTES", and its progress in packets of the form "saving FRACTION".
func (a *adminCommands) backup(ctx context.Context, option string, emit func([]byte) error) ([]byte, error) {
	if option != "stream" {
		return nil, errors.New("a backup is taken with `ssdbjet backup FILE`")
	}
	if err := a.gate.AdmitRead(); err != nil {
		return nil, err
	}

	reportProgress := func(cursor binlog.Key) error {
		packet := fmt.Appendf(nil, "saving %.3f", scanProgress(a.store, cursor))
		return errors.Join(ctx.Err(), emit(packet))
	}
	summary, err := backup.Write(packetWriter(emit), a.store, reportProgress)
	if err != nil {
		return nil, err
	}
	return json.Marshal(summary)
}

// packetWriter is an io.Writer that sends its bytes as progress packets that begin with "data ".
type packetWriter func([]byte) error

func (emit packetWriter) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, maxPacketData) {
		if err := emit(append([]byte("data "), piece...)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
