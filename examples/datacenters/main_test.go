// This test runs the example and checks what it prints.

package main

import (
	"context"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestEveryNodeGetsBothSitesWrites(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()

	var out strings.Builder
	example := sites{eastLeafAddr: testkit.FreeAddr(t), westBrokerAddr: testkit.FreeAddr(t)}
	err := demo.Run(ctx, &out, example.run)
	if err != nil || strings.Count(out.String(), "owner=west visits=2 jobs=[east west]\n") != 4 {
		t.Fatalf("%v\n%s", err, &out)
	}
}
