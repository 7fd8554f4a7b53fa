version: 2
project_name: fp4bench

before:
  hooks:
    - mkdir -p build/completions
    - sh -c 'go run ./cmd/fp4bench completion bash >build/completions/fp4bench.bash'
    - sh -c 'go run ./cmd/fp4bench completion zsh >build/completions/_fp4bench'
    - sh -c 'go run ./cmd/fp4bench completion fish >build/completions/fp4bench.fish'
    - sh -c 'go run ./cmd/fp4bench completion powershell >build/completions/fp4bench.ps1'

builds:
  - id: plain
    main: ./cmd/fp4bench
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: &ldflags ["-s -X main.releaseVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post:
        - cmd: python3 -m hatchling build --target wheel --directory dist
          env: ["GOOS={{ .Os }}", "GOARCH={{ .Arch }}"]
  - id: gorgonia
    main: ./cmd/fp4bench
    targets: [linux_amd64]
    tool: scripts/with-cuda.sh
    command: go
    flags: [build, -trimpath]
    ldflags: *ldflags
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - id: plain
    ids: [plain]
    wrap_in_directory: true
    format_overrides:
      - { goos: windows, formats: [zip] }
    files: &files
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      - examples
      - include
      - scripts/compare-revisions.sh
      - { src: build/completions, dst: completions }
  - id: gorgonia
    ids: [gorgonia]
    name_template: "fp4bench-gorgonia_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files: *files

checksum:
  name_template: checksums.txt
  extra_files: &wheels [{ glob: dist/*.whl }]

release:
  github: { owner: fp4bench, name: fp4bench }
  extra_files: *wheels
