// Package e2e tests ssdbjet as its users run it: with real processes of the built command, real JetStream
// servers, and sockets on the loopback interface.
//
// # The harness
//
// TestMain builds cmd/ssdbjet once. Each test then starts its own processes, with temporary folders and free
// ports, so tests run in parallel. The processes are killed when the test ends, and a failed test prints the
// end of their logs. The shared helpers are in the harness_*_test.go files. Start with harness_node_test.go.
//
// A typical test looks like this:
//
//	func TestReplicaCatchesUpAfterAKill(t *testing.T) {
//		t.Parallel()
//		master := startNode(t)
//		replica := startNode(t, "--replica-of", master.feed)
//		replica.awaitSync(master)
//
//		replica.kill()
//		master.do("set", "k", "v")
//		replica.start()
//		replica.mustEqual(master)
//	}
//
// A helper's name says how it behaves:
//
//   - new... returns something that has not started, so that the test can change its arguments first.
//   - start... also starts it.
//   - await... polls until a condition holds, and fails the test after testkit.WaitTimeout.
//   - must... and want... fail the test if their check does not pass.
//   - ...With takes the path of another build of ssdbjet, usually that of a release.
//
// For more than one node there are startMasterAndReplica, startMesh (mirrors) and newCluster (failover). To
// cut, delay or throttle a connection, route it through a testkit.NetworkProxy.
//
// # Where a new test goes
//
// Put it in the file of its feature, such as copy_test.go, mirror_test.go or failover_test.go. Each file begins
// with a comment on what it covers. A test that needs Linux goes in a *_linux_test.go file, and a benchmark in a
// *_bench_test.go file. Four groups of files check properties of the product as a whole:
//
//   - fault_campaign_* and failover_campaign_* inject faults during writes, and check the result against a model.
//   - samples_* and format_samples_* read the frozen files in testdata, which must never be edited.
//   - surface_* check that every released command, flag, route, metric and JSON field still exists.
//   - upgrade_* run each release's binary beside the current build. They need git's history.
//
// Wait for a state rather than for a time, because the tests also run on busy machines. Pass the size of a large
// workload through scaled, so that -short and the race detector get a smaller one.
package e2e
