version: "2"
linters:
  enable:
    - copyloopvar
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    presets:
      - std-error-handling # Close, and printing
    rules:
      # Redis 6.2 has no CLUSTER SHARDS.
      - linters: [staticcheck]
        text: ClusterSlots is deprecated
formatters:
  enable:
    - gofmt
