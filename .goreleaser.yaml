version: 2
project_name: ssdbjet
builds:
  - main: ./cmd/ssdbjet
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/ssdbjet/ssdbjet/daemon.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - formats: [tar.gz]
    files: [LICENSE, README*, docs/*, deploy/*]
checksum:
  name_template: checksums.txt
