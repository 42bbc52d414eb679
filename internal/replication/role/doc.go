// Package role decides which role a node has, and how it changes from one to another.
//
// Machine is a pure state machine: events go in, and actions come out. It has no clock,
// goroutine, lock or I/O. Package daemon performs the actions, and reports their results
// as further events. Start reading at Machine.Step. The files in testdata are worked examples.
//
// There is one exception: a running master stores its role without an action. It must do so
// before its first write, and must not lead if that fails, so the daemon does it synchronously
// when the source calls Lead. It also clears a stored force once it publishes. The rules for
// both are still here, in Terms.SaveBeforeLeading and Terms.SaveOncePublishing.
//
// # States
//
//	State           The node
//	Starting        reads its data folder, to choose a role.
//	AwaitingStore   serves only reads and status, because its disk takes no writes.
//	Replica         follows its feed.
//	Promoting       stops following its feed, and prepares its store to take writes.
//	CheckingForce   was promoted by force before a restart, and looks for a live master.
//	Master          takes writes and publishes them. A mirror is a Master with links to peers.
//	Sidecar         follows a real SSDB, and publishes the copy.
//	DiscardingCopy  deletes the unfinished first COPY that `slaveof` began.
//	Joining         connects to the other members of its failover group.
//	Standby         follows its feed, and tries to take the lease whenever it is vacant.
//	Leader          holds the lease, takes writes and publishes them.
//	Stopped         has ended its last role.
//
// # Transitions
//
//	From            When                                                To
//	Starting        no role flag, --mirror, or promoted earlier         Master
//	Starting        --replica-of, or the folder is a replica's          Replica
//	Starting        --upstream, or a stored `slaveof`                   Sidecar
//	Starting        --failover                                          Joining
//	Starting        the feed has not seen an earlier `promote --force`  CheckingForce
//	Starting        the flags do not suit the folder                    Stopped
//	CheckingForce   no master answers                                   Master
//	CheckingForce   a master answers                                    Replica
//	Replica         `promote`                                           Promoting
//	Promoting       the store is prepared                               Master
//	Promoting       a new COPY began in the meantime                    Replica
//	Master          fenced: the feed has another writer                 Replica
//	Master          `slaveof HOST PORT` on an empty store               Sidecar
//	Sidecar         `promote`                                           Master
//	Sidecar         fenced: the feed has another writer                 Replica
//	Sidecar         `slaveof` with another address or password          Sidecar
//	Sidecar         `slaveof no one` during the first COPY              DiscardingCopy
//	DiscardingCopy  the rows are deleted                                Master
//	DiscardingCopy  they cannot be deleted, or the COPY has just ended  Sidecar
//	Joining         connected                                           Standby
//	Standby         it wins the lease                                   Leader
//	Leader          it loses the lease, gives it up, or is fenced       Standby
//	any             a failure while the disk takes no writes            AwaitingStore
//	AwaitingStore   the disk takes writes again                         Starting
//	AwaitingStore   the wait itself fails                               Stopped
//	any             the node is closed, or any other failure            Stopped
//
// The main paths, as a picture:
//
//	                      Starting <---- disk recovers ---- AwaitingStore
//	                         |
//	   +---------------------+-----------------------+-------------------+
//	   v                     v                       v                   v
//	Replica <-- fenced --- Master --- slaveof ---> Sidecar            Joining
//	   |                   ^  ^  ^                  |  |                 |
//	promote                |  |  +---- promote -----+  |                 v
//	   v                   |  |                 slaveof no one        Standby
//	Promoting -------------+  |                        |          wins |   ^ loses
//	                          +--- DiscardingCopy <----+               v   |
//	                                                                  Leader
package role
