package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/ssdb.conf")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// sampleConfig is what testdata/ssdb.conf sets.
var sampleConfig = Config{
	WorkDir: "./var", Listen: "0.0.0.0:8889", Passwords: []string{"Long #password: of=32 characters!"},
	ReadOnly: true, Allow: []string{"127.0.0.1", "192.168"}, Deny: []string{"all"}, SlowLog: 2500 * time.Microsecond,
	Master:   &Master{Addr: "db1.example:8888", Password: "The-master-has-another-password!"},
	LogLevel: "error", CacheSize: 500 << 20, WriteBufferSize: 64 << 20, CompactionSpeed: 1000 << 20,
	Warnings: []string{
		"line 3: pidfile has no effect: " + noEffect["pidfile"],
		"line 17: replication.binlog.capacity has no effect: " + noEffect["replication.binlog.capacity"],
		"line 29: logger.rotate.size has no effect: " + noEffect["logger.rotate.size"],
	},
}

// sampleVariants returns the sample as various editors and users might have saved it.
func sampleVariants(t testing.TB) map[string]string {
	clean := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	namesAndKeywords := regexp.MustCompile(`(?m)^\t*\w+|yes|fatal|all$`)
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]string{
		"clean":             clean,
		"CRLF":              swap("\n", "\r\n"),
		"CR":                swap("\n", "\r"),
		"BOM":               "\ufeff" + clean,
		"UTF-16":            utf16,
		"Latin-1 comment":   swap("the master", "le ma\xeetre"),
		"two spaces":        swap("\t", "  "),
		"eight spaces":      swap("\t", "        "),
		"no-break spaces":   swap("\t", "\u00a0\u00a0"),
		"tabs among spaces": swap("\tport: 8889", "        port: 8889", "\tdeny", "  deny"),
		"quotes":            swap("./var\n", `"./var"`+"\n", "8889", `"8889"`, "192.168", "'192.168'"),
		"trailing blanks":   swap("\n", " \t\n"),
		"no last newline":   strings.TrimSpace(clean),
		"trailing comments": swap("8889", "8889 # ours", "./var\n", "./var\t# data\n", "server:", "server: # here"),
		"upper case":        namesAndKeywords.ReplaceAllStringFunc(clean, strings.ToUpper),
		"equals signs":      regexp.MustCompile(`(?m)^(\t*\w+):`).ReplaceAllString(clean, "$1 ="),
	}
}

func TestEveryVariantOfTheSampleGivesTheSameConfig(t *testing.T) {
	for name, text := range sampleVariants(t) {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, sampleConfig) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLoadResolvesWorkDirFromTheFile(t *testing.T) {
	if c, err := Load("testdata/ssdb.conf"); err != nil || c.WorkDir != "testdata/var" {
		t.Fatalf("got %q, %v", c.WorkDir, err)
	}
}

func TestEmptySlaveofAndUnknownSettings(t *testing.T) {
	const text = "server:\n\tip: ::1\n" +
		"replication:\n\tbinlog: no\n\tslaveof:\n\t\t#host: x\n" +
		"cluster:\n\tport: 1\n"
	c, err := Parse([]byte(text))
	if err != nil || c.Master != nil || c.Listen != "[::1]:8888" || len(c.Warnings) != 3 {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestErrorsNameTheLineAndKeepSecrets(t *testing.T) {
	const slaveof = "\tslaveof:\n\t\thost: a\n\t\tport: 1\n"
	for text, want := range map[string]string{
		"server:\n\tauth secret\n":                        "line 2: expected",
		"server:\n\tauth secret=x\n":                      "line 2: expected",
		"server:\nauth: secret\n":                         "line 2: auth is out of place",
		"server:\n\tport: 88888\n":                        "line 2: server.port must be a number",
		"server:\n\tip: 10.0.0.1:8888\n":                  "line 2: server.ip must be one address",
		"server:\n\treadonly: true\n":                     "line 2: server.readonly must be yes or no",
		"replication:\n\tslaveof: a 1\n":                  "line 2: replication.slaveof takes no value",
		"replication:\n\tslaveof:\n\t\thost: a\n":         "line 2: slaveof needs both",
		"replication:\n" + slaveof + "\t\ttype: mirror\n": "--mirror",
		"replication:\n" + slaveof + slaveof:              "line 5: a second slaveof",
		"# nothing\n":                                     "none of SSDB's settings",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range sampleVariants(f) {
		f.Add([]byte(text))
	}
	f.Add([]byte("replication.slaveof.host: a\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse(data)
		if err == nil && min(c.CacheSize, c.WriteBufferSize, c.SyncSpeed, c.CompactionSpeed, int64(c.SlowLog)) < 0 {
			t.Fatalf("a negative amount in %+v", c)
		}
	})
}
