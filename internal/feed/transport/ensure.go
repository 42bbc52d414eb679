package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// StreamOptions is what a source wants of its stream.
type StreamOptions struct {
	// Retention is the stream's size. With 0 it is 1 GiB, or less if the broker
	// has no room for that.
	Retention int64
	// Replicas is 0 to leave the number alone.
	Replicas int
	// Durable is as in Needs.
	Durable bool
	// Logger, if not nil, gets each warning about the stream once.
	Logger *slog.Logger
}

// maxStored is the size of a feed's largest message with its headers.
const maxStored = wire.MaxMessage + 1024

func (l StreamOptions) size() int64 { return cmp.Or(l.Retention, defaultRetention) }

func (l StreamOptions) needs() Requirements {
	return Requirements{Durable: l.Durable, Replicas: l.Replicas, MessageSize: maxStored, Consumers: true}
}

// EnsureStream opens the feed's stream for writing, and makes it if there is none. It
// fails if the stream's settings cannot give what is wanted. So do Open and
// Append from then on, since an operator may change the settings at any time.
func (c *Conn) EnsureStream(ctx context.Context, want StreamOptions) (*Stream, error) {
	c.wanted.Store(&want)
	s, err := c.open(ctx)
	switch {
	case errors.Is(err, ErrNoStream):
		s, err = c.create(ctx, want)
	case err == nil:
		s, err = c.adjust(ctx, s, want)
	}
	if err != nil {
		return nil, err
	}
	if err := c.checkSettings(s.config()); err != nil {
		return nil, err
	}
	return s, nil
}

// checkSettings judges the stream, if this connection writes it.
func (c *Conn) checkSettings(config jetstream.StreamConfig) error {
	want := c.wanted.Load()
	if want == nil {
		return nil
	}
	warnings, err := CheckSettings(config, want.needs())
	for _, warning := range warnings {
		c.warnOnce(warning)
	}
	return err
}

func (c *Conn) warnOnce(warning string) {
	logger := c.wanted.Load().Logger
	if _, repeated := c.warned.LoadOrStore(warning, true); !repeated && logger != nil {
		logger.Warn(warning)
	}
}

// create makes the stream. A default size is halved until the broker takes it,
// because a client cannot ask what room the servers have.
func (c *Conn) create(ctx context.Context, want StreamOptions) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	domain, err := c.domain(ctx)
	if err != nil {
		return nil, c.Explain(err)
	}
	config := jetstream.StreamConfig{
		Name:     StreamName(c.Name),
		Subjects: []string{Subjects("ssdbjet." + cmp.Or(domain, "_") + "." + c.Name).Log()},
		Replicas: want.Replicas,
		Storage:  jetstream.FileStorage,
	}
	for size := want.size(); ; size /= 2 {
		s, err := c.store(ctx, c.JS.CreateStream, sizing{size: size, asked: want.size()}.applyTo(config, c.Name))
		switch {
		case err == nil && size != want.size():
			c.warnOnce(fmt.Sprintf("the broker has no room for the default --retention, so stream %s keeps %s", config.Name, inBytes(size)))
			return s, nil
		case !IsQuotaError(err):
			return s, err
		case want.Retention != 0 || size/2 < minBytes:
			return nil, fmt.Errorf("the broker has no room for a stream of %s (%w): lower --retention, or raise max_file for the server or the account", inBytes(size), err)
		}
	}
}

func (c *Conn) domain(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	account, err := c.JS.AccountInfo(ctx)
	if err != nil {
		return "", err
	}
	return account.Domain, nil
}

// store creates or updates the stream, through the call that is given.
func (c *Conn) store(ctx context.Context, call func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error), config jetstream.StreamConfig) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.wrap(call(ctx, config))
}

// adjust gives a stream that a source has made the size and the copies that are
// wanted now. One that an operator has made or resized stays as it is.
func (c *Conn) adjust(ctx context.Context, s *Stream, want StreamOptions) (*Stream, error) {
	config := s.config()
	current, ours := sizingOf(config, c.Name)
	if !ours {
		if want.Retention != 0 && want.Retention != config.MaxBytes {
			c.warnOnce(fmt.Sprintf("--retention does not apply to stream %s, which keeps the max_bytes of %d that it was given by other means", config.Name, config.MaxBytes))
		}
		return s, nil
	}
	var err error
	full := c.overQuota.Swap(false) && int64(s.js.CachedInfo().State.Bytes) > current.size-headroom
	if next := current.next(want.size(), full); next != current {
		change := fmt.Sprintf("a size of %s for --retention", inBytes(next.size))
		if s, err = c.update(ctx, s, next.applyTo(config, c.Name), change); err != nil {
			return nil, err
		}
		if next.lowered && s.config().MaxBytes == next.size {
			c.warnOnce(fmt.Sprintf("--retention takes up the whole quota of the broker, so stream %s now keeps %s", config.Name, inBytes(next.size)))
		}
	}
	config = s.config()
	if want.Replicas == 0 || want.Replicas == config.Replicas {
		return s, nil
	}
	config.Replicas = want.Replicas
	return c.update(ctx, s, config, strconv.Itoa(want.Replicas)+" copies for --stream-replicas")
}

// update changes the stream's settings. If the broker turns that down, the stream
// goes on as it is.
func (c *Conn) update(ctx context.Context, s *Stream, config jetstream.StreamConfig, change string) (*Stream, error) {
	updated, err := c.store(ctx, c.JS.UpdateStream, config)
	if refusal := new(jetstream.APIError); errors.As(err, &refusal) {
		c.warnOnce(fmt.Sprintf("stream %s stays as it is, because the broker refuses %s: %s", config.Name, change, refusal.Description))
		return s, nil
	}
	return updated, err
}

// recheck judges the settings of a stream that is too busy for its writer to
// open it again. The next check is spaced to take at most 1% of the time.
func (s *Stream) recheck(ctx context.Context) error {
	began := time.Now()
	if began.Before(s.checkDue) {
		return nil
	}
	js, err := s.conn.lookUp(ctx, s.brisk)
	s.checkDue = time.Now().Add(min(max(100*time.Since(began), checkEvery), maxCheckPause))
	if err == nil {
		return s.conn.checkSettings(js.CachedInfo().Config)
	}
	return nil // the publish that follows meets the same trouble, and explains it
}

// explainAppend names the limit that a message has met.
func (s *Stream) explainAppend(err error) error {
	name := StreamName(s.conn.Name)
	switch {
	case IsQuotaError(err):
		s.conn.overQuota.Store(true)
		return fmt.Errorf("the broker has no room for more of stream %s (%w): lower --retention, or raise max_file for the server or the account", name, err)
	case ErrorCode(err) == codeMessageTooLarge:
		return fmt.Errorf("stream %s refuses a large write (%w): set its max_msg_size to at least %d", name, err, maxStored)
	case ErrorCode(err) == codeStoreFailed && s.config().Discard == jetstream.DiscardNew:
		return fmt.Errorf("stream %s takes no more messages (%w): set its discard policy to old", name, err)
	}
	return s.conn.Explain(err)
}
