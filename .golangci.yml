version: "2"
run:
  build-tags: [debian]
linters:
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, serialise]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sluice]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
