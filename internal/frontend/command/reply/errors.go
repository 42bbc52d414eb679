package reply

import "fmt"

// An Error is a failure that clients can tell apart from others by its Kind.
// Any other error that a command returns is reported with the Kind Failed.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// A Kind is a class of error. Each protocol has its own words for it.
type Kind uint8

const (
	// Failed is any failure that has no Kind of its own.
	Failed Kind = iota
	// BadRequest is a request that is wrong whatever the store holds.
	BadRequest
	// ReadOnly is a write to a node that does not accept writes.
	ReadOnly
	// Loading is a read from a node that cannot serve reads at present.
	Loading
	// OutOfMemory is a request for which the clients' memory budget has no room.
	OutOfMemory
	// OutOfRange is a key outside the node's key range.
	OutOfRange
	// NoAuth is a request from a client that has not authenticated.
	NoAuth
	// WrongPassword is a failed login.
	WrongPassword
	// NoPermission is a command that this client may not run.
	NoPermission
	// NoProtocol is a request for a protocol version that is not supported.
	NoProtocol
	// ExecAborted is an EXEC whose transaction had a rejected command.
	ExecAborted
)

// Errors that commands in several packages return. The texts are Redis's.
var (
	ErrSyntax     = BadRequestf("syntax error")
	ErrNotInteger = BadRequestf("value is not an integer or out of range")
	ErrNoAuth     = Errorf(NoAuth, "Authentication required.")
)

// Errorf returns an Error of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// BadRequestf returns an Error of the kind BadRequest.
func BadRequestf(format string, args ...any) error { return Errorf(BadRequest, format, args...) }
