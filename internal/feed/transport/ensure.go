package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file prepares a feed's stream for its writer. It creates the stream, or
// brings one that exists in line with the writer's options.

// StreamOptions is what a source requires of its stream.
type StreamOptions struct {
	// Retention is the stream's size in bytes. If it is 0, the size is 1 GiB, or less
	// if the broker has no room for that.
	Retention int64
	// Replicas is how many copies of the stream NATS keeps. If it is 0, an existing
	// stream keeps its number.
	Replicas int
	// Durable says that clients rely on the stream's acknowledgements. See
	// Requirements.Durable.
	Durable bool
	// Logger, if not nil, gets each warning about the stream once.
	Logger *slog.Logger
}

// maxStoredMessage is the size of a feed's largest message with its NATS headers.
const maxStoredMessage = wire.MaxMessage + 1024

const quotaAdvice = "lower --retention, or raise max_file for the server or the account"

// size returns the size that the stream should have if the broker has room for it.
func (o StreamOptions) size() int64 { return cmp.Or(o.Retention, defaultRetention) }

func (o StreamOptions) requirements() Requirements {
	return Requirements{Durable: o.Durable, Replicas: o.Replicas, MessageSize: maxStoredMessage, UsesConsumers: true}
}

// EnsureStream opens the feed's stream for writing, and creates it if there is none.
// It fails if the stream's settings do not meet the options. From then on, OpenStream
// and Append make the same check, because an operator may change the settings at any time.
func (c *Conn) EnsureStream(ctx context.Context, options StreamOptions) (*Stream, error) {
	c.streamOptions.Store(&options)

	stream, err := c.openUnchecked(ctx)
	switch {
	case errors.Is(err, ErrNoStream):
		stream, err = c.createStream(ctx, options)
	case err == nil:
		stream, err = c.adjustStream(ctx, stream, options)
	}
	if err != nil {
		return nil, err
	}

	if err := c.checkSettings(stream.config()); err != nil {
		return nil, err
	}
	return stream, nil
}

// checkSettings logs the stream's risky settings, and fails on unacceptable ones. It
// does nothing on a connection that only reads.
func (c *Conn) checkSettings(config jetstream.StreamConfig) error {
	options := c.streamOptions.Load()
	if options == nil {
		return nil
	}
	warnings, err := CheckSettings(config, options.requirements())
	for _, warning := range warnings {
		c.warnOnce(warning)
	}
	return err
}

func (c *Conn) warnOnce(warning string) {
	logger := c.streamOptions.Load().Logger
	_, repeated := c.loggedWarnings.LoadOrStore(warning, true)
	if !repeated && logger != nil {
		logger.Warn(warning)
	}
}

// createStream creates the feed's stream. The default size is reduced until it fits,
// but a size that the operator chose is not.
func (c *Conn) createStream(ctx context.Context, options StreamOptions) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	domain, err := c.accountDomain(ctx)
	if err != nil {
		return nil, c.Explain(err)
	}
	config := jetstream.StreamConfig{
		Name:     StreamName(c.Name),
		Subjects: []string{NewSubjects(domain, c.Name).Log()},
		Replicas: options.Replicas,
		Storage:  jetstream.FileStorage,
	}

	var stream *Stream
	attempt := sizing{requested: options.size()}
	create := func(size int64) (err error) {
		attempt.size = size
		stream, err = c.putConfig(ctx, c.JS.CreateStream, attempt.applyTo(config, c.Name))
		return err
	}
	if options.Retention == 0 {
		err = HalveUntilItFits(attempt.requested, create)
	} else {
		err = create(attempt.requested)
	}

	if IsQuotaError(err) {
		return nil, fmt.Errorf("the broker has no room for a stream of %s (%w): %s",
			FormatSize(attempt.size), err, quotaAdvice)
	}
	if err == nil && attempt.size != attempt.requested {
		c.warnOnce(fmt.Sprintf("the broker has no room for the default --retention, so stream %s keeps %s",
			config.Name, FormatSize(attempt.size)))
	}
	return stream, err
}

// accountDomain asks JetStream for its domain, which is empty if it has none.
func (c *Conn) accountDomain(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	account, err := c.JS.AccountInfo(ctx)
	if err != nil {
		return "", err
	}
	return account.Domain, nil
}

// adjustStream gives a stream the size and the number of replicas that options ask
// for. It changes only a stream that a source created. One that an operator created
// or resized stays as it is.
func (c *Conn) adjustStream(ctx context.Context, stream *Stream, options StreamOptions) (*Stream, error) {
	config := stream.config()
	current, sizedBySource := sizingOf(config, c.Name)
	if !sizedBySource {
		if options.Retention != 0 && options.Retention != config.MaxBytes {
			c.warnOnce(fmt.Sprintf("--retention does not apply to stream %s, "+
				"which keeps the max_bytes of %d that it was given by other means", config.Name, config.MaxBytes))
		}
		return stream, nil
	}

	stream, err := c.adjustSize(ctx, stream, current, options.size())
	if err != nil {
		return nil, err
	}

	config = stream.config()
	if options.Replicas == 0 || options.Replicas == config.Replicas {
		return stream, nil
	}
	config.Replicas = options.Replicas
	return c.updateStream(ctx, stream, config, fmt.Sprintf("%d copies for --stream-replicas", options.Replicas))
}

// adjustSize resizes the stream if the requested size has changed, or if the stream
// is stuck at a quota.
func (c *Conn) adjustSize(ctx context.Context, stream *Stream, current sizing, requested int64) (*Stream, error) {
	hitQuota := c.hitQuota.Swap(false)
	nearlyFull := int64(stream.js.CachedInfo().State.Bytes) > current.size-quotaHeadroom
	next := current.next(requested, hitQuota && nearlyFull)
	if next == current {
		return stream, nil
	}

	config := next.applyTo(stream.config(), c.Name)
	change := fmt.Sprintf("a size of %s for --retention", FormatSize(next.size))
	stream, err := c.updateStream(ctx, stream, config, change)
	if err != nil {
		return nil, err
	}
	if next.lowered && stream.config().MaxBytes == next.size {
		c.warnOnce(fmt.Sprintf("--retention takes up the whole quota of the broker, so stream %s now keeps %s",
			config.Name, FormatSize(next.size)))
	}
	return stream, nil
}

// updateStream changes the stream's settings to config. If the broker refuses, it
// logs a warning that names the change, and returns the stream as it was.
func (c *Conn) updateStream(
	ctx context.Context, stream *Stream, config jetstream.StreamConfig, change string,
) (*Stream, error) {
	updated, err := c.putConfig(ctx, c.JS.UpdateStream, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		c.warnOnce(fmt.Sprintf("stream %s stays as it is, because the broker refuses %s: %s",
			config.Name, change, refusal.Description))
		return stream, nil
	}
	return updated, err
}

// configCall is JetStream's CreateStream or UpdateStream.
type configCall func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)

// putConfig sends config to JetStream through call, and opens the resulting stream.
func (c *Conn) putConfig(ctx context.Context, call configCall, config jetstream.StreamConfig) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.newStream(call(ctx, config))
}
