version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocyclo:
      min-complexity: 25
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(panic|print|println|fmt\.Print.*|os\.Exit|log\.(Fatal|Panic|Print).*|slog\.SetDefault)$
          msg: the library lives in someone else's process
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Programs and tests own their process.
      - path: (_test\.go$|^examples/|^cmd/|^internal/e2e/)
        linters: [forbidigo]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
