package natssink

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file finds or creates the stream that stores the events, and prepares it for
// publishing. The rules that it applies are in settings.go and quota.go.

const (
	// descriptionPrefix begins the description of a stream that a Target created. Only
	// such a stream is ever resized.
	descriptionPrefix = "Events of the ssdbjet feed "
	// duplicateWindow is how long a new stream remembers message ids.
	duplicateWindow = 10 * time.Second
)

// openStream returns the stream for the events, checked and ready for publishing.
func (t *Target) openStream(ctx context.Context) (jetstream.Stream, error) {
	stream, err := t.findStream(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = t.createStream(ctx)
	} else if err != nil {
		err = t.explain(err)
	}
	if err != nil {
		return nil, err
	}

	if err := t.checkStream(stream.CachedInfo()); err != nil {
		return nil, err
	}
	stream, err = t.adjustStream(ctx, stream)
	if err != nil {
		return nil, err
	}

	config := stream.CachedInfo().Config
	if !config.AllowBatchPublish && !config.AllowAtomicPublish {
		t.warnOnce(noBatchesWarning)
	}
	return stream, nil
}

// findStream looks the stream up by its subject, because an operator may have given
// it any name.
func (t *Target) findStream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	name, err := t.conn.JS.StreamNameBySubject(ctx, t.prefix+".>")
	if err != nil {
		return nil, err
	}
	return t.conn.JS.Stream(ctx, name)
}

// createStream creates the stream with the size in Config.Retention. If that is 0, it
// chooses a size for which NATS has room.
func (t *Target) createStream(ctx context.Context) (jetstream.Stream, error) {
	quota := t.fetchQuota(ctx, 1)
	retention := t.config.Retention
	if retention > quota.largestSize() {
		return nil, fmt.Errorf("the NATS account of %s has room for a stream of %s: "+
			"lower --retention from %s, or raise the account's quota",
			t, transport.FormatSize(quota.largestSize()), transport.FormatSize(retention))
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var stream jetstream.Stream
	var err error
	if retention != 0 {
		stream, err = t.createStreamOfSize(ctx, retention)
	} else {
		err = transport.HalveUntilItFits(quota.defaultSize(), func(size int64) (err error) {
			stream, err = t.createStreamOfSize(ctx, size)
			return err
		})
	}
	if err != nil {
		return nil, t.explainCreateError(err)
	}

	if size := stream.CachedInfo().Config.MaxBytes; retention == 0 && size < DefaultRetention {
		t.log.Info("the new stream is smaller than the default, to fit the room in NATS",
			"size", transport.FormatSize(size))
	}
	return stream, nil
}

func (t *Target) createStreamOfSize(ctx context.Context, size int64) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name:              t.streamName(),
		Description:       descriptionPrefix + t.config.Feed,
		Subjects:          []string{t.prefix + ".>"},
		MaxBytes:          size,
		Duplicates:        duplicateWindow,
		AllowBatchPublish: true,
	}
	stream, err := t.conn.JS.CreateStream(ctx, config)
	if transport.ErrorCode(err) == transport.CodeUnknownSetting {
		// The server is older than NATS 2.14, and has no fast batches.
		config.AllowBatchPublish = false
		return t.conn.JS.CreateStream(ctx, config)
	}
	return stream, err
}

func (t *Target) explainCreateError(err error) error {
	switch {
	case transport.IsQuotaError(err):
		return fmt.Errorf("NATS has no room for the stream of %s (%w): "+
			"lower --retention, or raise max_file on the server or the account", t, err)
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return fmt.Errorf("stream %s exists, and does not take %s.>: choose another prefix", t.streamName(), t.prefix)
	}
	return t.explain(err)
}

// checkStream refuses a stream that cannot store the events correctly, and logs a
// warning for each setting that has a cost.
func (t *Target) checkStream(info *jetstream.StreamInfo) error {
	// While a replicated stream has no leader, any of its replicas answers for it, and
	// that replica may be behind.
	if info.Cluster != nil && info.Cluster.Leader == "" {
		err := fmt.Errorf("stream %s has no leader: a majority of its NATS servers must run", info.Config.Name)
		return retryable.Mark(err)
	}
	if err := checkSettings(&info.Config, t.prefix); err != nil {
		return err
	}
	for _, warning := range settingWarnings(&info.Config) {
		t.warnOnce(warning)
	}
	return nil
}

// adjustStream switches on batch publishing. When the Target first opens a stream that
// a Target created, it also shrinks that stream if it could fill the account's quota.
// If NATS refuses the change, the stream is used as it is.
func (t *Target) adjustStream(ctx context.Context, stream jetstream.Stream) (jetstream.Stream, error) {
	if t.updateRefused {
		return stream, nil
	}
	current := stream.CachedInfo().Config
	wanted := current
	allowBatches(&wanted)

	firstOpen := t.stream == nil
	if firstOpen && strings.HasPrefix(current.Description, descriptionPrefix) {
		size := current.MaxBytes - t.fetchQuota(ctx, current.Replicas).missingHeadroom()
		if size >= transport.MinStreamSize {
			wanted.MaxBytes = size
		}
	}
	if reflect.DeepEqual(wanted, current) {
		return stream, nil
	}

	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	updated, err := t.conn.JS.UpdateStream(ctx, wanted)
	if err != nil {
		err = t.explain(err)
		if retryable.Is(err) {
			return nil, err
		}
		t.updateRefused = true
		t.log.Warn("the stream's settings cannot be changed", "error", err)
		return stream, nil
	}

	if wanted.MaxBytes != current.MaxBytes {
		t.log.Warn("the stream was made smaller, since it would stop once it filled the account's quota",
			"size", transport.FormatSize(wanted.MaxBytes))
	}
	return updated, t.checkStream(updated.CachedInfo())
}

func (t *Target) warnOnce(warning string) {
	if !t.loggedWarnings[warning] {
		t.loggedWarnings[warning] = true
		t.log.Warn(warning)
	}
}
