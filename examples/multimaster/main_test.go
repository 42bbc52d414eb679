package main

import (
	"context"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestTheMastersEndEqual(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	var out strings.Builder
	err := demo.Play(ctx, &out, mesh{testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)}.play)
	if err != nil || strings.Count(out.String(), "owner=c visits=3 jobs=[a b c]\n") != 3 {
		t.Fatalf("%v\n%s", err, &out)
	}
}
