// This test runs the example and checks what it prints.

package main

import (
	"context"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestMastersConverge(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()

	var out strings.Builder
	example := mesh{brokerAddrs: []string{testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)}}
	err := demo.Run(ctx, &out, example.run)
	if err != nil || strings.Count(out.String(), "owner=c visits=3 jobs=[a b c]\n") != 3 {
		t.Fatalf("%v\n%s", err, &out)
	}
}
