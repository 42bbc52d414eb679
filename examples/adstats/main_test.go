package main

import (
	"strings"
	"testing"
)

func TestRatesStayRightAcrossRestarts(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Count(text, "agrees with the master") != 3 || strings.Contains(text, " 0 impressions") {
		t.Errorf("the example printed:\n%s", text)
	}
	t.Log(out.String())
}
