package daemon

import "runtime/debug"

const modulePath = "github.com/ssdbjet/ssdbjet"

// version is set by the linker in a release build.
var version string

// Version returns the release of ssdbjet in this program. Outside a release build it is the
// version of the Go module, or "devel" if that has none.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath && module.Version != "(devel)" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "devel"
}
