package natssink

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// ownDescription begins the description of a stream that a Target made.
const ownDescription = "Events of the ssdbjet feed "

// open returns the stream that takes the events, ready for them.
func (t *Target) open(ctx context.Context) (jetstream.Stream, error) {
	stream, err := t.find(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = t.create(ctx)
		if err != nil {
			return nil, err
		}
	} else if err != nil {
		return nil, t.explain(err)
	}
	if err := t.check(stream.CachedInfo()); err != nil {
		return nil, err
	}
	stream, err = t.adapt(ctx, stream)
	if err != nil {
		return nil, err
	}
	config := stream.CachedInfo().Config
	if !config.AllowBatchPublish && !config.AllowAtomicPublish {
		t.warnOnce(slowWarning)
	}
	return stream, nil
}

func (t *Target) find(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	name, err := t.conn.JS.StreamNameBySubject(ctx, t.prefix+".>")
	if err != nil {
		return nil, err
	}
	return t.conn.JS.Stream(ctx, name)
}

// create makes the stream, with the size that was chosen or else with one that fits.
func (t *Target) create(ctx context.Context) (jetstream.Stream, error) {
	quota := t.quotaIfKnown(ctx, 1)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stream jetstream.Stream
	create := func(size int64) (err error) {
		config := jetstream.StreamConfig{
			Name:              t.name(),
			Description:       ownDescription + t.config.Feed,
			Subjects:          []string{t.prefix + ".>"},
			MaxBytes:          size,
			Duplicates:        patience,
			AllowBatchPublish: true,
		}
		stream, err = t.conn.JS.CreateStream(ctx, config)
		if transport.ErrorCode(err) == codeUnknownSetting {
			config.AllowBatchPublish = false
			stream, err = t.conn.JS.CreateStream(ctx, config)
		}
		return err
	}
	var err error
	switch chosen := t.config.Retention; {
	case chosen == 0:
		err = createFitting(quota.defaultSize(), create)
	case chosen > quota.largestSize():
		return nil, fmt.Errorf("the NATS account of %s has room for a stream of %s: lower --retention from %s, or raise the account's quota", t, formatSize(quota.largestSize()), formatSize(chosen))
	default:
		err = create(chosen)
	}
	switch {
	case transport.IsQuotaError(err):
		return nil, fmt.Errorf("NATS has no room for the stream of %s (%w): lower --retention, or raise max_file on the server or the account", t, err)
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return nil, fmt.Errorf("stream %s exists, and does not take %s.>: choose another prefix", t.name(), t.prefix)
	case err != nil:
		return nil, t.explain(err)
	}
	if size := stream.CachedInfo().Config.MaxBytes; t.config.Retention == 0 && size < DefaultRetention {
		t.log.Info("the new stream is smaller than the default, to fit the room in NATS", "size", formatSize(size))
	}
	return stream, nil
}

// check refuses a stream that cannot hold the events, and warns of settings that
// cost something.
func (t *Target) check(info *jetstream.StreamInfo) error {
	// A copy of a replicated stream answers while there is no leader, and may be behind.
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return retryable.Mark(fmt.Errorf("stream %s has no leader: a majority of its NATS servers must run", info.Config.Name))
	}
	if err := checkSettings(&info.Config, t.prefix); err != nil {
		return err
	}
	for _, warning := range settingWarnings(&info.Config) {
		t.warnOnce(warning)
	}
	return nil
}

// adapt switches batches on, and shrinks a stream of the Target's own that
// could fill the account's quota. If NATS refuses, the stream is used as it is.
func (t *Target) adapt(ctx context.Context, stream jetstream.Stream) (jetstream.Stream, error) {
	if t.mayNotUpdate {
		return stream, nil
	}
	before := stream.CachedInfo().Config
	config := before
	allowBatches(&config)
	if strings.HasPrefix(config.Description, ownDescription) && t.stream == nil {
		smaller := config.MaxBytes - t.quotaIfKnown(ctx, config.Replicas).excess()
		if smaller >= minSize {
			config.MaxBytes = smaller
		}
	}
	if reflect.DeepEqual(config, before) {
		return stream, nil
	}
	ctx, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	updated, err := t.conn.JS.UpdateStream(ctx, config)
	if err != nil {
		err = t.explain(err)
		if retryable.Is(err) {
			return nil, err
		}
		t.mayNotUpdate = true
		t.log.Warn("the stream's settings cannot be changed", "error", err)
		return stream, nil
	}
	if config.MaxBytes != before.MaxBytes {
		t.log.Warn("the stream was made smaller, since it would stop once it filled the account's quota", "size", formatSize(config.MaxBytes))
	}
	return updated, t.check(updated.CachedInfo())
}

func (t *Target) warnOnce(warning string) {
	if !t.warned[warning] {
		t.warned[warning] = true
		t.log.Warn(warning)
	}
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
