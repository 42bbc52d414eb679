package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file defines the faults that the fault campaign injects. It also tests one of them on its own.

// campaignFault is one fault that the campaign can inject. Its victim names a process, a connection or a
// feed, and each victim has at most one fault at a time.
type campaignFault struct {
	kind, victim string
	// inject starts the fault, and returns a function that ends it. It returns nil if the fault cannot be
	// injected at present.
	inject func() (undo func())
}

func (c *faultCampaign) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// faults returns every fault that can be injected into the campaign's setup.
func (c *faultCampaign) faults() (all []campaignFault) {
	add := func(kind, victim string, inject func() func()) {
		all = append(all, campaignFault{kind: kind, victim: victim, inject: inject})
	}
	ofProcess := func(name string, p *process, start func()) {
		add("kill -9", name, func() func() {
			p.kill()
			return start
		})
		add("pause", name, func() func() {
			p.signal(syscall.SIGSTOP)
			return func() { p.signal(syscall.SIGCONT) }
		})
	}

	for _, m := range c.members {
		ofProcess(m.name, &m.process, m.start)
		add("stop", m.name, func() func() {
			m.stop()
			return m.start
		})

		add("failing disk", m.name, func() func() {
			limit := func(bytes uint64) {
				fileSize := unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}
				c.must(unix.Prlimit(m.cmd.Process.Pid, unix.RLIMIT_FSIZE, &fileSize, nil))
			}
			limit(0)
			return func() { limit(unix.RLIM_INFINITY) }
		})

		if m.own == nil {
			add("wiped folder", m.name, func() func() {
				m.kill()
				c.must(os.RemoveAll(m.dir))
				return m.start
			})
		}

		if m.follows != nil {
			add("resync", m.name, func() func() {
				m.do("jet", "resync")
				return func() {}
			})
		}
	}

	ofProcess("tail", &c.tail, c.startTail)
	for name, network := range c.networks {
		add("cut connection", name+"'s link", func() func() {
			network.Cut()
			return network.Restore
		})
	}

	b := c.broker
	ofProcess("broker", &b.process, b.start)
	add("wiped folder", "broker", func() func() {
		b.kill()
		c.must(os.RemoveAll(b.dir))
		return b.start
	})

	add("rewound broker", "broker", func() func() {
		earlier := c.t.TempDir()
		b.kill()
		c.must(os.CopyFS(earlier, os.DirFS(b.dir)))
		b.start()
		return func() {
			b.kill()
			c.must(errors.Join(os.RemoveAll(b.dir), os.CopyFS(b.dir, os.DirFS(earlier))))
			b.start()
		}
	})

	for _, f := range c.feeds {
		all = append(all, c.streamFaults(f)...)
	}
	return all
}

// streamFaults returns the faults that destroy messages of one feed. They need its broker to be running,
// and there is nothing to undo.
func (c *faultCampaign) streamFaults(f hostedFeed) (all []campaignFault) {
	add := func(kind string, alter streamChange) {
		inject := func() func() {
			if c.active[f.host] != nil || c.alterStream(f, alter) != nil {
				return nil
			}
			return func() {}
		}
		all = append(all, campaignFault{kind: kind, victim: "feed " + f.name, inject: inject})
	}

	add("trimmed stream", func(ctx context.Context, _ jetstream.JetStream, s jetstream.Stream) error {
		return s.Purge(ctx, jetstream.WithPurgeKeep(uint64(c.rng.IntN(3))))
	})
	add("deleted message", deleteLastMessage)
	add("deleted stream", func(ctx context.Context, js jetstream.JetStream, _ jetstream.Stream) error {
		return js.DeleteStream(ctx, transport.StreamName(f.name))
	})
	return all
}

// streamChange changes a feed's stream behind the back of its writer.
type streamChange func(context.Context, jetstream.JetStream, jetstream.Stream) error

// hostedFeed is a feed, with the name and the address of the process whose broker stores its stream.
type hostedFeed struct{ name, host, addr string }

// alterStream connects to the broker of a feed, and runs alter on the feed's stream.
func (c *faultCampaign) alterStream(f hostedFeed, alter streamChange) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	conn, err := nats.Connect("nats://" + f.addr)
	if err != nil {
		return err
	}
	defer conn.Close()

	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}

	stream, err := js.Stream(ctx, transport.StreamName(f.name))
	if err != nil {
		return err
	}
	return alter(ctx, js, stream)
}

// A commit spans two messages, and the second is deleted. The stream still has the first, and with it the
// replica's position, so the replica cannot detect the gap by its position alone.
func TestSinkRecoversFromACommitThatLacksItsLastPart(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	publish := func(key string, size int) {
		master.do("set", key, randomValue(rand.New(rand.NewPCG(1, 1)), size))
		master.awaitEmptyOutbox()
	}
	replica.mustEqual(master)

	replica.kill()
	publish("a", 1)
	publish("b", 600<<10)
	c := faultCampaign{t: t}
	c.must(c.alterStream(hostedFeed{name: "main", addr: master.natsAddr}, deleteLastMessage))
	publish("c", 1)
	replica.start()
	replica.mustEqual(master)
}

func deleteLastMessage(ctx context.Context, _ jetstream.JetStream, s jetstream.Stream) error {
	return s.DeleteMsg(ctx, s.CachedInfo().State.LastSeq)
}
