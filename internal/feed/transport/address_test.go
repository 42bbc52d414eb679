package transport

import (
	"strings"
	"testing"
)

func TestAddressesRoundTripAndPrintNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"nats://h/main":                           "nats://h:4222/main",
		"nats://h:1/main/":                        "nats://h:1/main",
		"nats://u:secret@a:1,b:2/f?domain=east":   "nats://a:1,b:2/f?domain=east",
		"nats://secret@a:1,nats://secret@b:2/f":   "nats://a:1,b:2/f",
		"tls://u:se%2Fcr%2Cet@[::1]:1/f?ca=a.pem": "tls://[::1]:1/f",
	} {
		address, err := ParseAddress(text)
		again, againErr := ParseAddress(address.URL())
		roundTrips := again.URL() == address.URL() && again.user.String() == address.user.String()
		if err != nil || againErr != nil || address.String() != want || !roundTrips {
			t.Errorf("%s is %s (%v), and then %s (%v); want %s", text, address, err, again.URL(), againErr, want)
		}
	}
}

func TestBadAddressesAreRefusedWithoutRepeatingASecret(t *testing.T) {
	for _, text := range []string{
		"",
		"secret@h/main",
		"nats://",
		"nats://u:secret@/main",
		"nats://u:secret@h:1",
		"nats://u:secret@h:99999/f",
		"nats://u:secret@h/a.b",
		"nats://u:secret/x@h/f",
		"nats://u:secret?x@h/f",
		"nats://u:1/secret@h/f",
		"nats://u:1?secret@h/f",
		"nats://h/f?secret=1",
		"nats://h/f?domain=a.b",
	} {
		if _, err := ParseAddress(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("nats://u:p@a:1,b:2/f?domain=east")
	f.Fuzz(func(t *testing.T, text string) {
		address, err := ParseAddress(text)
		if err == nil && (strings.Contains(address.String(), "@") || CheckName(address.Name) != nil) {
			t.Errorf("%q is %s", text, address)
		}
	})
}
