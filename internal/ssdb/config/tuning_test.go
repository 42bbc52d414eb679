package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// strictSettings are the settings that say where the data are, where they come from, or who
// may reach them. A bad value in one of them must keep the node from starting. All the
// others are tuning settings.
var strictSettings = []string{
	"work_dir", "server", "server.ip", "server.port", "server.auth", "server.readonly", "server.allow", "server.deny",
	"replication", "replication.slaveof", "replication.slaveof.type", "replication.slaveof.host",
	"replication.slaveof.ip", "replication.slaveof.port", "replication.slaveof.auth",
}

// nested returns the lines that set path to value: its sections, and then the setting.
func nested(path, value string) string {
	var text strings.Builder
	for depth, name := range strings.Split(path, ".") {
		fmt.Fprintf(&text, "\n%s%s:", strings.Repeat("\t", depth), name)
	}
	return text.String() + " " + value + "\n"
}

// wantOnlyAWarning fails unless the text sets the port and nothing else, with one warning.
func wantOnlyAWarning(t *testing.T, text string) {
	t.Helper()
	got, err := Parse([]byte(text))
	warnings := got.Warnings
	got.Warnings = nil
	if err != nil || len(warnings) != 1 || !reflect.DeepEqual(got, Config{Listen: "127.0.0.1:1"}) {
		t.Errorf("%q: got %+v, %q, %v", text, got, warnings, err)
	}
}

func TestBadValueOfAnyTuningSettingIsAWarning(t *testing.T) {
	for section, names := range schema {
		for _, name := range names {
			path := joinPath(section, name)
			if slices.Contains(strictSettings, path) {
				continue
			}
			for _, value := range []string{"stdout", "2GB", "nan", "1e30"} {
				wantOnlyAWarning(t, nested("server.port", "1")+nested(path, value))
			}
		}
	}
}

func TestAmountThatANodeCannotUseIsAWarning(t *testing.T) {
	for _, setting := range [][2]string{
		{"replication.sync_speed", "0.0001"},
		{"leveldb.compaction_speed", "0.0001"},
		{"leveldb.write_buffer_size", "0.01"},
		{"leveldb.write_buffer_size", "67108864"},
		{"leveldb.cache_size", "536870912"},
		{"leveldb.block_size", "32768000"},
		{"leveldb.max_open_files", "1000000000000"},
	} {
		wantOnlyAWarning(t, nested("server.port", "1")+nested(setting[0], setting[1]))
	}
}

func TestStrayTuningLineIsAWarningAndHidesNothing(t *testing.T) {
	for _, line := range []string{"level: debug", "\tcache_size: 8", "\tlevel debug", "pidfile ./ssdb.pid", "logger"} {
		wantOnlyAWarning(t, "server:\n"+line+"\n\tport: 1\n")
	}
}
