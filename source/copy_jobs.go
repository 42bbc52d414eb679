package source

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
)

// This file admits the COPY requests of sinks, and keeps one job for each sink.
// copy.go does the work of a job.

// maxCopyJobs bounds the COPY requests that are worked on at once.
const maxCopyJobs = 64

// copyJob is the work on one COPY request.
type copyJob struct {
	cancel context.CancelFunc
	// credits has an element for each further message of a large chunk that the sink
	// is ready to receive.
	credits chan struct{}
}

// onCopyRequest takes a request for chunks, or a credit for a job that is under way.
func (r *requestServer) onCopyRequest(msg *nats.Msg) {
	if sinkID, isCredit := chunk.ParseCredit(msg.Data); isCredit {
		r.grantCredit(sinkID)
		return
	}

	request, err := chunk.ParseRequest(msg.Data)
	if err != nil {
		reply(msg, chunk.ErrorMessage("the source cannot read the COPY request: "+err.Error()))
		return
	}
	if err := r.checkVerifiable(request); err != nil {
		reply(msg, chunk.ErrorMessage("the source's own data is wrong, so a comparison proves nothing: "+
			"repair the source or promote a replica; the source says: "+err.Error()))
		return
	}

	ctx, cancel := context.WithCancel(r.ctx)
	job := &copyJob{cancel: cancel, credits: make(chan struct{}, chunk.CreditWindow)}
	if !r.addCopyJob(request.Sink, job) {
		cancel()
		reply(msg, chunk.ErrorMessage("the source is busy with other sinks' COPY"))
		return
	}

	r.startWorker(func() {
		defer r.removeCopyJob(request.Sink, job)
		err := r.serveCopy(ctx, request, msg.Respond, job.credits)
		if err != nil && !errors.Is(err, context.Canceled) {
			reply(msg, chunk.ErrorMessage(err.Error()))
		}
	})
}

// checkVerifiable returns an error if a sink asks to be verified against a store that is
// known to be wrong. A correct replica would be flagged as wrong, and could then not be promoted.
func (r *requestServer) checkVerifiable(request chunk.Request) error {
	if r.config.Flaw == nil || !strings.HasPrefix(request.Sink, chunk.VerifyPrefix) {
		return nil
	}
	return r.config.Flaw()
}

// addCopyJob makes job the sink's only one, so that no work piles up for a sink that
// has asked again. It returns false if too many other sinks have a job.
func (r *requestServer) addCopyJob(sinkID string, job *copyJob) bool {
	r.workMu.Lock()
	defer r.workMu.Unlock()
	if old := r.copyJobs[sinkID]; old != nil {
		old.cancel()
	} else if len(r.copyJobs) >= maxCopyJobs {
		return false
	}
	r.copyJobs[sinkID] = job
	return true
}

func (r *requestServer) removeCopyJob(sinkID string, job *copyJob) {
	r.workMu.Lock()
	defer r.workMu.Unlock()
	job.cancel()
	if r.copyJobs[sinkID] == job {
		delete(r.copyJobs, sinkID)
	}
}

func (r *requestServer) grantCredit(sinkID string) {
	r.workMu.Lock()
	defer r.workMu.Unlock()
	if job := r.copyJobs[sinkID]; job != nil {
		select {
		case job.credits <- struct{}{}:
		default:
		}
	}
}
