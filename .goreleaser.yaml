version: 2
project_name: anillo

before:
  hooks: [packaging/prepare]

builds:
  - &build
    id: anillo
    main: ./cmd/anillo
    binary: anillo
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true] # `anillo version` prints the tag that Go stamps
    ldflags: [-s -w]
  - <<: *build
    id: anillo-sqlite
    main: ./cmd/anillo-sqlite
    binary: anillo-sqlite

archives:
  - format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - LICENSE
      - README.md
      - docs
      - { src: generated/THIRD-PARTY-NOTICES, strip_parent: true }
      - { src: generated/completions, dst: completions }

nfpms:
  - formats: [deb]
    description: A wide-column database that speaks CQL and the DynamoDB API
    maintainer: The Anillo project
    license: Apache-2.0
    section: database
    scripts: { preremove: packaging/prerm }
    contents:
      - { src: packaging/anillo.service, dst: /usr/lib/systemd/system/anillo.service }
      - { src: packaging/anillo.default, dst: /etc/default/anillo, type: config|noreplace, file_info: { mode: 0600 } }
      - { src: generated/completions/anillo.bash, dst: /usr/share/bash-completion/completions/anillo }
      - { src: generated/completions/anillo.zsh, dst: /usr/share/zsh/vendor-completions/_anillo }
      - { src: generated/completions/anillo.fish, dst: /usr/share/fish/vendor_completions.d/anillo.fish }
      - { src: LICENSE, dst: /usr/share/doc/anillo/copyright }
      - { src: generated/THIRD-PARTY-NOTICES, dst: /usr/share/doc/anillo/THIRD-PARTY-NOTICES }
