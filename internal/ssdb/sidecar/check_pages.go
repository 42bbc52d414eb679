package sidecar

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the paging that the checks of all container types share: through the
// names of the containers, and through the rows of many containers at once.

const (
	// namesPerPage is how many of SSDB's hashes, queues or sorted sets are checked together.
	namesPerPage = 1024
	// maxLocalNames bounds the local names that are added to such a page.
	maxLocalNames = 2 * namesPerPage
	// extraPageRows is how many more rows we ask SSDB for than we have in the same
	// range. A reply with fewer than we asked for shows that SSDB has no others there.
	extraPageRows = 64
)

// afterAllNames sorts after every name that SSDB can hold.
var afterAllNames = strings.Repeat("\xff", format.MaxName+1)

// forEachNamePage calls visit with the names of the containers that either side has
// of one type, a page at a time. listCommand is SSDB's command that lists them. A
// sample ends after the first page.
func (c *checker) forEachNamePage(t binlog.Type, listCommand string, visit func(names []string) error) error {
	for after := ""; after != afterAllNames; {
		names, through, err := c.listRemoteNames(listCommand, after)
		if err != nil {
			return err
		}
		names, through, err = c.addLocalNames(t, names, after, through)
		if err != nil {
			return err
		}
		if err := visit(names); err != nil || c.sample {
			return err
		}
		after = through
	}
	return nil
}

// listRemoteNames returns SSDB's next page of names, and the end of the range that
// the page covers. For the last page, that is afterAllNames.
func (c *checker) listRemoteNames(listCommand, after string) (names []string, through string, err error) {
	request := []string{listCommand, after, "", strconv.Itoa(namesPerPage)}
	err = c.conn.call(request, func(reply [][]byte) error {
		for _, name := range reply {
			names = append(names, string(name))
		}
		return nil
	})

	through = afterAllNames
	if len(names) == namesPerPage {
		through = names[namesPerPage-1]
	}
	return names, through, err
}

// addLocalNames merges our own names in the range (after, through] into a page of
// SSDB's names. If we have too many there, it shortens the page. It returns the
// sorted names, and the end of the range that they cover.
func (c *checker) addLocalNames(t binlog.Type, names []string, after, through string) ([]string, string, error) {
	within := engine.Range{From: engine.Above([]byte(after)), Below: engine.Above([]byte(through))}
	added := 0
	err := c.follower.eng.Read(func(v *engine.View) error {
		v.ScanNames(t, within, func(name []byte, _ int64) bool {
			names = append(names, string(name))
			added++
			if added == maxLocalNames {
				through = string(name)
			}
			return added < maxLocalNames
		})
		return nil
	})

	slices.Sort(names)
	names = slices.Compact(names)
	names = slices.DeleteFunc(names, func(name string) bool { return name > through })
	return names, through, err
}

// A containerPager compares one container with SSDB, a page of rows at a time.
type containerPager interface {
	// load reads the next page of local rows. It returns the request for the same rows
	// in SSDB, and what the page costs out of the budget of comparePages.
	load(v *engine.View) (request []string, cost int)
	// compare takes SSDB's reply to that request, and reports whether another page follows.
	compare(c *checker, reply [][]byte) (more bool, err error)
}

// comparePages runs the pagers to their end. It pipelines the requests of as many
// as fit in the budget, so that small containers do not cost a round trip each.
func (c *checker) comparePages(pagers []containerPager, budget int) error {
	for len(pagers) > 0 {
		var requests [][]string
		err := c.follower.eng.Read(func(v *engine.View) error {
			for spent := 0; len(requests) < len(pagers) && spent < budget; {
				request, cost := pagers[len(requests)].load(v)
				requests = append(requests, request)
				spent += cost
			}
			return nil
		})
		if err != nil {
			return err
		}

		var unfinished []containerPager
		err = c.conn.pipeline(requests, func(i int, reply [][]byte) error {
			more, err := pagers[i].compare(c, reply)
			if more {
				unfinished = append(unfinished, pagers[i])
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := c.recheckSuspectsIfMany(); err != nil {
			return err
		}
		pagers = append(unfinished, pagers[len(requests):]...)
	}
	return nil
}
