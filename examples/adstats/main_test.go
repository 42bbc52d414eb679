// This test runs the example and checks what it prints.

package main

import (
	"strings"
	"testing"
)

func TestRatesStayCorrectAcrossRestarts(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}

	text := out.String()
	if strings.Count(text, "agrees with the master") != 3 || strings.Contains(text, " 0 impressions") {
		t.Errorf("the example printed:\n%s", text)
	}
	t.Log(text)
}
