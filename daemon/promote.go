package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

var errPromotionUnderWay = errors.New("the promotion is still under way: see the node's status")

// PromoteOptions say how to promote a node.
type PromoteOptions struct {
	// Force makes a live master hand over, and accepts the loss of writes.
	Force bool
}

// Promotion is the outcome of a Promote.
type Promotion struct {
	// Summary tells a person what happened, and what may be lost.
	Summary string
}

// promoter runs the `promote` command. It gathers the facts, lets the role machine decide, and
// waits until the node takes writes.
type promoter struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	findings  *findings
	feeds     *feeds
}

func (p *promoter) promote(ctx context.Context, o PromoteOptions) (Promotion, error) {
	if !p.roles.commandMu.TryLock() {
		return Promotion{}, errors.New("another promote is under way: wait for it")
	}
	defer p.roles.commandMu.Unlock()

	machine, view := p.roles.snapshot()
	request := role.PromoteRequest{
		Force:        o.Force,
		Store:        describeStore(p.store, p.findings),
		NotWritable:  whyWaiting(p.store),
		MissingLinks: view.missingLinks.check(),
	}
	method, err := machine.CheckPromote(request)
	if err != nil {
		return Promotion{}, err
	}

	var summary string
	switch method {
	case role.TakeOverFeed:
		summary, err = p.takeOverFeed(ctx, request, machine.Tenure())
	case role.DrainSSDB:
		summary, err = view.upstreams[0].(*sidecarUpstream).promote(ctx, o.Force)
	case role.ForgetLinks:
		summary, err = view.missingLinks.accept()
	}
	if err == nil && request.Fault != nil {
		summary += "; " + request.FaultCost()
	}
	return Promotion{Summary: summary}, err
}

// takeOverFeed promotes a replica, and returns a summary for the operator. The replica keeps
// following while the feed is surveyed, so a refusal leaves it as it was.
func (p *promoter) takeOverFeed(ctx context.Context, request role.PromoteRequest, tenure int) (string, error) {
	conn, err := p.feeds.dial(p.feeds.home(), "promote")
	if err != nil {
		return "", err
	}
	defer conn.Close()

	predecessor, err := p.roleStore.predecessor(time.Now())
	if err != nil {
		return "", err
	}
	survey := role.Survey{Force: request.Force, Predecessor: *predecessor}
	if err := surveyAndRequestHandover(ctx, conn, p.store, &survey); err != nil {
		return "", err
	}
	plan, err := survey.Plan()
	if err != nil {
		return "", err
	}

	leading := newOutcome()
	p.roles.send(role.PromotionApproved{Tenure: tenure, Terms: plan.Terms, Caller: leading})
	if answered, err := leading.wait(ctx); !answered {
		return "", errPromotionUnderWay
	} else if err != nil {
		return "", err
	}

	state := p.store.State()
	loss := plan.Loss
	switch {
	case !request.Complete:
		loss = role.PartialCopyLoss
	case plan.HandedOver != binlog.Position{} && state.History.Contains(plan.HandedOver, state.Position):
		loss = "the old master has handed over, and no write is lost"
	}
	return fmt.Sprintf("this node is the master of %s from %v on; %s", conn.Address, state.Position, loss), nil
}

// describeStore returns the facts about the store that a promotion depends on.
func describeStore(store *engine.Engine, findings *findings) role.Store {
	state := store.State()
	return role.Store{
		Readable: state.Readable,
		Complete: state.Complete(),
		Loading:  state.Loading,
		Mirrored: state.Mirrored,
		Fault:    findings.wrongData(),
		Damaged:  store.Damage() != nil,
	}
}

// prepareToLead takes the steps that the role machine asks for before a replica leads.
func prepareToLead(store *engine.Engine, steps role.PrepareStore) error {
	if steps.AcceptPartialCopy {
		if err := store.AcceptPartialCopy(); err != nil {
			return err
		}
	}
	if steps.NewEdition {
		if err := store.NewEdition(); err != nil {
			return err
		}
	}
	if !steps.InheritLinks {
		return nil
	}
	_, err := store.Write(func(tx *engine.Tx) error {
		mirror.InheritUnknown(tx)
		return nil
	})
	return err
}
