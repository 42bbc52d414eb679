package command

import (
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// ssdbCommandNames are the commands of a real SSDB.
const ssdbCommandNames = `
	get set del setx setnx getset getbit setbit countbit bitcount substr getrange strlen incr decr
	scan rscan keys rkeys exists ttl expire multi_exists multi_get multi_set multi_del
	hsize hget hset hdel hincr hdecr hclear hgetall hscan hrscan hkeys hvals hlist hrlist hexists hfix
	multi_hexists multi_hsize multi_hget multi_hset multi_hdel
	zrank zrrank zrange zrrange zsize zget zset zdel zincr zdecr zclear zfix zscan zrscan zkeys zlist zrlist
	zcount zsum zavg zremrangebyrank zremrangebyscore zexists zpop_front zpop_back
	multi_zexists multi_zsize multi_zget multi_zset multi_zdel
	qsize qfront qback qpush qpush_front qpush_back qpop qpop_front qpop_back qtrim_front qtrim_back
	qfix qclear qlist qrlist qslice qrange qget qset
	ping auth info version dbsize compact flushdb clear_binlog dump sync140 slaveof
	list_allow_ip add_allow_ip del_allow_ip list_deny_ip add_deny_ip del_deny_ip
	get_key_range get_kv_range set_kv_range ignore_key_range`

func TestEverySSDBCommandIsServed(t *testing.T) {
	table := newTable()
	for name := range strings.FieldsSeq(ssdbCommandNames) {
		if table.find([]byte(name)).ssdb == nil {
			t.Errorf("%s is missing", name)
		}
	}
}

// The entries come from several files, so two could claim one name unnoticed.
func TestEveryEntryCanBeFound(t *testing.T) {
	table := newTable()
	for _, group := range allEntries() {
		for _, want := range group.Commands {
			found := table.find([]byte(want.Name))
			for family, got := range map[spec.Family]*entry{spec.SSDB: found.ssdb, spec.Redis: found.redis} {
				if want.Family&family != 0 && (got == nil || got.Syntax != want.Syntax || got.Doc != want.Doc) {
					t.Errorf("%q is hidden by another entry, or its name is too long", want.Syntax)
				}
			}
		}
	}
}
