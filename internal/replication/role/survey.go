package role

import (
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/source"
)

// Survey is what a replica that is to be promoted has found out about its feed. Plan turns
// it into the terms on which the replica leads, or into a refusal.
type Survey struct {
	// Force is the option of the `promote` command.
	Force bool
	// Damaged says that the replica's store has a damaged file.
	Damaged bool
	// Position is the replica's position.
	Position binlog.Position
	// Predecessor has the time of the command, and the master that the replica last
	// followed. Plan fills in the rest.
	Predecessor source.Predecessor

	// Err, if not nil, says why the survey could not be finished. NoStream says that the
	// broker answered, but has no such feed.
	Err      error
	NoStream bool
	// TailEpoch is the epoch of the feed's last message, or 0 if it has none.
	TailEpoch binlog.Epoch
	// CanContinue says that the replica has all that the feed has, or can read the rest.
	CanContinue bool

	// Writer is the feed's writer, or nil if none answered.
	Writer *Writer
	// Handover is the writer's reply to a request to hand over. It is nil if no request was
	// made, or if the writer did not reply.
	Handover *Handover
}

// Writer describes the live writer of a feed.
type Writer struct {
	Address string
	// JustPromoted says that the feed's last message is still that of an earlier writer.
	JustPromoted bool
}

// Handover is a writer's reply to a request to publish its last writes and step down.
type Handover struct {
	Address     string
	SteppedDown bool
	// PublishedEpoch is the epoch of the last commit that the writer has published.
	PublishedEpoch binlog.Epoch
	// Newest is the position of the last write that it took.
	Newest binlog.Position
}

// Plan says how a replica becomes the master, and what that may lose.
type Plan struct {
	Terms Terms
	// Loss tells an operator which writes may be lost.
	Loss string
	// HandedOver is the last position of a master that has stepped down, if one has.
	HandedOver binlog.Position
}

// NeedsHandover reports whether the caller must ask the writer to hand over, and fill in
// Handover, before it calls Plan.
func (s Survey) NeedsHandover() bool {
	return s.Err == nil && s.Writer != nil && s.checkWriter() == nil
}

// Plan returns how the replica becomes the master, or why it must not.
func (s Survey) Plan() (Plan, error) {
	predecessor := s.Predecessor
	predecessor.Epoch = s.TailEpoch
	if s.Err != nil {
		predecessor.Seen = s.NoStream
		return s.override(s.Err, predecessor)
	}
	if err := s.checkWriter(); err != nil {
		return Plan{}, err
	}

	predecessor.Seen = true
	var handedOver binlog.Position
	if s.Handover != nil {
		predecessor.Epoch = s.Handover.PublishedEpoch
		handedOver = s.Handover.Newest
	}
	if !s.CanContinue {
		gap := errors.New("the feed does not lead on from this replica's data, so it cannot be drained")
		return s.override(gap, predecessor)
	}
	return Plan{
		Terms:      Terms{Takeover: true, Predecessor: &predecessor, Promoted: true},
		Loss:       "writes that the old master had not published are lost here; it saves them to a file if it returns",
		HandedOver: handedOver,
	}, nil
}

// checkWriter returns why the feed's live writer must not be replaced, or nil.
func (s Survey) checkWriter() error {
	switch {
	case s.Writer == nil:
		return nil
	case !s.Force:
		return fmt.Errorf("the master at %s is alive: stop it first, or use --force to make it hand over", s.Writer.Address)
	case s.Damaged:
		return fmt.Errorf("the master at %s is alive, and this node's store is damaged: promote another replica",
			s.Writer.Address)
	case s.Writer.JustPromoted:
		return fmt.Errorf("the node at %s has just become the master: promote again only if this node is to replace it",
			s.Writer.Address)
	case s.Handover != nil && !s.Handover.SteppedDown:
		return fmt.Errorf("the feed's writer at %s does not hand over: "+
			"stop it first if it is a relay, a sidecar or a --failover leader, "+
			"or wait a few seconds if it has just been promoted", s.Handover.Address)
	}
	return nil
}

// override is the plan of a replica that cannot read the rest of its feed, for the given
// cause. It can lead only by force, and only with the data that it has.
func (s Survey) override(cause error, predecessor source.Predecessor) (Plan, error) {
	loss := fmt.Sprintf("every write that the old master took after %v is lost here "+
		"(it saves them to a file if it returns), and other sinks will copy again if they are ahead", s.Position)
	if !s.Force {
		return Plan{}, fmt.Errorf("%w; with --force this node leads all the same, and %s", cause, loss)
	}
	terms := Terms{Override: true, Takeover: predecessor.Seen, Predecessor: &predecessor, Promoted: true}
	return Plan{Terms: terms, Loss: loss}, nil
}
